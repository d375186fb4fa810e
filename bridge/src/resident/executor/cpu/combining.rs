//! Merging the messages of a ring's tile, for methods that combine.

use foldhash::HashMap;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, Header};

use super::tile::Messages;

/// Merges each such message into the last for its grain, if that is just like it. It is then of the kind `MORE`.
pub(super) fn combine(program: &Program, Messages { headers, cells }: &mut Messages) {
    // By a hash of the grain. One that collides only ends the other's run.
    let mut last = HashMap::<(usize, u64), usize>::default();
    for number in 0..headers.len() {
        let (header, at) = headers[number];
        if header.kind != cell::CALL || program.transaction(header.target as usize).is_some() {
            last.clear();
            continue;
        }
        let method = &program.methods[header.target as usize];
        let (before, own) = cells.split_at_mut(at);
        let (key, argument) = own.as_flattened().split_at(program.grains[method.grain].key_words);
        let grain = (method.grain, cell::hash_key(0, key));
        let Some(merge) = method.handler.merge.filter(|it| it.of_messages) else {
            last.remove(&grain);
            continue;
        };
        let place = last.entry(grain).or_insert(number);
        let is_merged = *place != number && headers[*place].0 == header && {
            let (earlier_key, earlier) =
                before[headers[*place].1..].as_flattened_mut().split_at_mut(key.len());
            earlier_key == key
                && (merge.run)(bytemuck::cast_slice_mut(earlier), bytemuck::cast_slice(argument))
                    .is_ok()
        };
        match is_merged {
            true => headers[number].0 = Header { kind: cell::MORE, ..header },
            false => *place = number,
        }
    }
}
