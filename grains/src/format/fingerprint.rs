//! A number that changes when a type's bytes would mean something else.

use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::ir::{RecordKind, Type};

/// The 64-bit FNV-1a hash of the type's spelling.
pub fn fingerprint(of: TypeInfo) -> u64 {
    fnv1a(spell(&(of.layout)()).bytes())
}

pub fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    bytes.fold(0xCBF2_9CE4_8422_2325, step)
}

/// Fields and variants go by name and place. Types do not, so they can be renamed.
fn spell(ty: &Type) -> String {
    let list = |parts: Vec<String>| parts.join(",");
    match ty {
        Type::Bool => "bool".to_owned(),
        Type::Int(int) => format!("{}{}", if int.signed { 'i' } else { 'u' }, int.bits),
        Type::Float(_) => format!("f{}", 8 * ty.size()),
        Type::Array(element, length) => format!("[{};{length}]", spell(element)),
        Type::Record(record) => {
            let kind = match record.kind {
                RecordKind::Plain => "",
                RecordKind::Vec => "vec",
                RecordKind::String => "string",
            };
            let fields = record.fields.iter();
            let fields = fields.map(|it| format!("{}@{}:{}", it.name, it.offset, spell(&it.ty)));
            format!("{kind}{{{}}}", list(fields.collect()))
        }
        Type::Enum(of) => {
            let variants = of.variants.iter().map(|it| format!("{}{}", it.name, spell(&it.fields)));
            format!("enum{}@{}<{}>", of.tag.bits, of.payload, list(variants.collect()))
        }
        _ => unreachable!("`{ty}` is no `DeviceData`"),
    }
}

#[cfg(test)]
mod tests {
    use warpgrain_kernels::layout::DeviceType;
    use warpgrain_kernels::{FixedString, FixedVec};

    use super::*;

    #[test]
    fn spellings_never_change() {
        type All = (bool, Option<f32>, FixedVec<i16, 2>, FixedString<3>);
        let spelled = "{0@0:bool,1@4:enum8@4<None{},Some{0@0:f32}>,\
            2@12:vec{len@0:u32,items@4:[i16;2]},3@20:string{bytes@0:[u8;3]}}";
        assert_eq!(spell(&All::ty()), spelled);
        assert_eq!(fingerprint(TypeInfo::of::<u64>()), 0x4D35_D319_3E8D_66F2);
    }
}
