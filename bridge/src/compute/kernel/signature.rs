//! A kernel's parameters, and the checks of arguments against them.

use std::fmt;
use std::iter::successors;

use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::ir::Type;

use super::Argument;
use crate::compute::{ArgumentProblem, ComputeError};
use crate::device::{Access, Region, Value};

/// A kernel's name and parameters.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub kernel: String,
    pub parameters: Vec<Parameter>,
    /// Whether Rust gets `&mut` to the written buffers, which then must overlap nothing.
    pub exclusive: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: Option<String>,
    pub passing: Passing,
    /// The type of the scalar, or of the buffer's elements.
    pub element: Element,
    /// What a buffer's address must be a multiple of.
    pub align: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Scalar,
    Read,
    Written,
    /// Written, one element by each thread.
    OwnElement,
    /// Written, an equal share by each thread.
    OwnChunk,
    /// Eight bytes in compiled code, which may be a scalar or a written buffer.
    Either,
}

/// As much as is known of a type. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) enum Element {
    Exactly(TypeInfo),
    Number(NumberKind, usize),
    Integer(usize),
    Struct(usize),
    Bytes(usize),
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NumberKind {
    Signed,
    Unsigned,
    Float,
    Bool,
}

impl Signature {
    /// Checks an argument by itself.
    pub(super) fn check(&self, index: usize, argument: &Argument<'_>) -> Result<(), ComputeError> {
        let is_buffer = matches!(argument.value, Value::Buffer(_));
        let align = self.check_type(index, is_buffer, argument.ty)?.align;
        match &argument.value {
            Value::Buffer(region) if !region.address().is_multiple_of(align as u64) => {
                Err(self.refuse(index, ArgumentProblem::Misaligned { align }))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check_type(
        &self,
        index: usize,
        is_buffer: bool,
        ty: TypeInfo,
    ) -> Result<&Parameter, ComputeError> {
        let count = self.parameters.len();
        let parameter = self.parameters.get(index);
        let parameter = parameter
            .ok_or_else(|| self.refuse(index, ArgumentProblem::NoSuchParameter { count }))?;
        let fits = match parameter.passing {
            Passing::Either if is_buffer => true,
            Passing::Either | Passing::Scalar => !is_buffer && parameter.element.admits(ty, false),
            _ => is_buffer && parameter.element.admits(ty, true),
        };
        if fits {
            return Ok(parameter);
        }
        let (expected, given) = (parameter.to_string(), describe(is_buffer, ty.name));
        Err(self.refuse(index, ArgumentProblem::WrongType { expected, given }))
    }

    /// Checks the arguments of a launch together, and gives each buffer with its parameter's place.
    pub(super) fn buffers<'a>(
        &self,
        arguments: &'a [Option<Value>],
    ) -> Result<Vec<(usize, &'a Region, Access)>, ComputeError> {
        let mut buffers = Vec::with_capacity(arguments.len());
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let access =
                if parameter.passing == Passing::Read { Access::Read } else { Access::Write };
            match argument {
                None => return Err(self.refuse(index, ArgumentProblem::Missing)),
                Some(Value::Buffer(region)) => buffers.push((index, region, access)),
                Some(Value::Scalar(_)) => {}
            }
        }
        let exclusive = buffers.iter().filter(|it| self.exclusive && it.2 == Access::Write);
        for &(index, region, _) in exclusive {
            if let Some(&(other, ..)) =
                buffers.iter().find(|it| it.0 != index && it.1.overlaps(region))
            {
                return Err(self.refuse(index, ArgumentProblem::Overlap { other }));
            }
        }
        Ok(buffers)
    }

    pub(crate) fn refuse(&self, index: usize, problem: ArgumentProblem) -> ComputeError {
        let name = self.parameters.get(index).and_then(|parameter| parameter.name.clone());
        ComputeError::Argument { kernel: self.kernel.clone(), index, name, problem }
    }

    pub(crate) fn bad_size(&self, problem: String) -> ComputeError {
        ComputeError::LaunchSize { kernel: self.kernel.clone(), problem }
    }
}

impl Parameter {
    pub(crate) fn new(passing: Passing, element: Element) -> Self {
        Self { name: None, passing, element, align: 1 }
    }
}

impl Element {
    /// A buffer of arrays also passes as a buffer of their elements, as in C.
    fn admits(self, given: TypeInfo, is_buffer: bool) -> bool {
        let admits = |ty: Type| match (self, NumberKind::of(&ty)) {
            (Self::Number(kind, size), found) => found == Some(kind) && ty.size() == size,
            (Self::Integer(size), Some(kind)) => kind != NumberKind::Float && ty.size() == size,
            (Self::Struct(size), None) | (Self::Bytes(size), _) => ty.size() == size,
            _ => self == Self::Anything,
        };
        let inner = |ty: &Type| match ty {
            Type::Array(element, _) if is_buffer => Some(Type::clone(element)),
            _ => None,
        };
        match self {
            Self::Exactly(ty) => ty == given,
            _ => successors(Some((given.layout)()), inner).any(admits),
        }
    }
}

impl NumberKind {
    fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::Int(int) if int.signed => Some(Self::Signed),
            Type::Int(_) => Some(Self::Unsigned),
            Type::Float(_) => Some(Self::Float),
            Type::Bool => Some(Self::Bool),
            _ => None,
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = match self.element {
            Element::Exactly(ty) => ty.name.to_owned(),
            Element::Number(NumberKind::Signed, size) => format!("i{}", 8 * size),
            Element::Number(NumberKind::Unsigned, size) => format!("u{}", 8 * size),
            Element::Number(NumberKind::Float, size) => format!("f{}", 8 * size),
            Element::Number(NumberKind::Bool, _) => "bool".to_owned(),
            Element::Integer(size) => format!("i{0} or u{0}", 8 * size),
            Element::Struct(size) => format!("a struct of {size} bytes"),
            Element::Bytes(size) => format!("any type of {size} bytes"),
            Element::Anything => "any type".to_owned(),
        };
        match self.passing {
            Passing::Either => write!(f, "a buffer, or {element}"),
            passing => f.write_str(&describe(passing != Passing::Scalar, &element)),
        }
    }
}

pub(super) fn describe(is_buffer: bool, element: &str) -> String {
    if is_buffer { format!("a buffer of {element}") } else { element.to_owned() }
}
