//! The methods of floats, each computed as the standard library computes it.

use std::f64::consts::PI;

use super::{Call, bits_type, ordering, reinterpret};
use crate::ir::{Float, Int, Kind, Op, Type, Value};
use crate::lower::{Flow, Lower};

/// The methods that are functions of C, with those functions' names.
#[rustfmt::skip]
const MATH: [(&str, &str); 33] = [
    ("abs", "fabs"), ("sqrt", "sqrt"), ("cbrt", "cbrt"), ("exp", "exp"), ("exp2", "exp2"),
    ("exp_m1", "expm1"), ("ln", "log"), ("ln_1p", "log1p"), ("log2", "log2"), ("log10", "log10"),
    ("powf", "pow"), ("hypot", "hypot"), ("mul_add", "fma"), ("sin", "sin"), ("cos", "cos"),
    ("tan", "tan"), ("asin", "asin"), ("acos", "acos"), ("atan", "atan"), ("atan2", "atan2"),
    ("sinh", "sinh"), ("cosh", "cosh"), ("tanh", "tanh"), ("floor", "floor"), ("ceil", "ceil"),
    ("round", "round"), ("round_ties_even", "rint"), ("trunc", "trunc"), ("copysign", "copysign"),
    ("min", "fmin"), ("max", "fmax"), ("erf", "erf"), ("erfc", "erfc"),
];

impl Lower<'_> {
    pub(super) fn float(&mut self, values: Vec<Value>, call: Call<'_>) -> Flow {
        let own = values[0].ty.clone();
        let math = |name, arguments: &[Value]| {
            Value::new(own.clone(), Kind::Math(name, arguments.to_vec()))
        };
        if let Some((_, name)) = MATH.iter().find(|(method, _)| *method == call.name) {
            return Ok(math(name, &values));
        }
        let values = self.all_simple(values);
        let (x, y) = (|| values[0].clone(), || values[1].clone());
        let (number, single) = (|value| Value::float(&own, value), own == Type::Float(Float::F32));
        let signed = Type::Int(Int { signed: true, bits: 8 * own.size() as u32 });
        let sign = |op| reinterpret(x(), &signed).op(op, Value::scalar(&signed, 0));
        let magnitude = |op, bound| math("fabs", &[x()]).op(op, number(bound));
        Ok(match call.name {
            "powi" => Value::intrinsic(&own, "powi", &values),
            "log" => math("log", &[x()]).op(Op::Div, math("log", &[y()])),
            "recip" => number(1.0).op(Op::Div, x()),
            "sin_cos" => Value::tuple(vec![math("sin", &[x()]), math("cos", &[x()])]),
            "to_degrees" => x().op(Op::Mul, number(180.0 / PI)),
            "to_radians" if single => x().op(Op::Mul, number(1f32.to_radians().into())),
            "to_radians" => x().op(Op::Mul, number(PI / 180.0)),
            "fract" => x().op(Op::Sub, math("trunc", &[x()])),
            "signum" => x().op(Op::Ne, x()).select(x(), math("copysign", &[number(1.0), x()])),
            "rem_euclid" => {
                let rest = self.copy("rest", math("fmod", &values));
                let raised = rest.clone().op(Op::Add, math("fabs", &[y()]));
                rest.clone().op(Op::Lt, number(0.0)).select(raised, rest)
            }
            "div_euclid" => {
                let quotient = self.copy("quotient", math("trunc", &[x().op(Op::Div, y())]));
                let step = y().op(Op::Gt, number(0.0)).select(number(-1.0), number(1.0));
                let moved = quotient.clone().op(Op::Add, step);
                math("fmod", &values).op(Op::Lt, number(0.0)).select(moved, quotient)
            }
            "total_cmp" => {
                let bits = bits_type(&own);
                let rank =
                    |value| Value::intrinsic(&bits, "total_rank", &[reinterpret(value, &bits)]);
                ordering(call.ty, &self.copy("rank", rank(x())), &self.copy("rank", rank(y())))
            }
            "is_nan" => x().op(Op::Ne, x()),
            "is_finite" => magnitude(Op::Lt, f64::INFINITY),
            "is_infinite" => magnitude(Op::Eq, f64::INFINITY),
            "is_normal" => {
                let least = if single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
                magnitude(Op::Ge, least).op(Op::And, magnitude(Op::Lt, f64::INFINITY))
            }
            "is_sign_positive" => sign(Op::Ge),
            "is_sign_negative" => sign(Op::Lt),
            _ => return Err(self.unknown(&values[0], call)),
        })
    }
}
