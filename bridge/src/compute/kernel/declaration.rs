//! Reads the names of a kernel's parameters from CUDA C, for errors. Types come from the compiler.

/// The names in the declaration of `entry`, unless a macro hides it.
pub(super) fn parameter_names(text: &str, entry: &str) -> Option<Vec<Option<String>>> {
    let name = entry.split('<').next()?.rsplit("::").next()?.trim();
    let text = without_comments(text);
    let list = text.split("__global__").skip(1).find_map(|rest| {
        let head = rest.split(['{', ';']).next()?;
        head.match_indices(name).find_map(|(at, _)| {
            let list = head[at + name.len()..].trim_start().strip_prefix('(')?;
            (!head[..at].ends_with(is_in_name)).then_some(list)
        })
    })?;

    let (mut declarations, mut depth) = (vec![String::new()], 0usize);
    for next in list.chars() {
        match next {
            ')' if depth == 0 => break,
            ',' if depth == 0 => declarations.push(String::new()),
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => declarations.last_mut()?.push(next),
            _ => {}
        }
    }
    Some(declarations.iter().map(|declaration| declared_name(declaration)).collect())
}

fn declared_name(declaration: &str) -> Option<String> {
    const TYPE_WORDS: [&str; 7] =
        ["int", "long", "short", "char", "float", "double", "__restrict__"];
    let declaration = declaration.split('=').next()?.trim();
    let (ty, name) = declaration.rsplit_once(|next| !is_in_name(next))?;
    let is_name = !name.is_empty() && !TYPE_WORDS.contains(&name) && ty.trim() != "const";
    (is_name && !ty.ends_with(':')).then(|| name.to_owned())
}

fn is_in_name(next: char) -> bool {
    next.is_alphanumeric() || next == '_'
}

/// The text with a space for each comment in C's style.
pub(crate) fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = text.split_once('/') {
        kept.push_str(before);
        let skip = |end| after[1..].split_once(end).map_or("", |(_, rest)| rest);
        let (mark, rest) = match after.chars().next() {
            Some('/') => (' ', skip("\n")),
            Some('*') => (' ', skip("*/")),
            _ => ('/', after),
        };
        kept.push(mark);
        text = rest;
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_among_everything_else() {
        let text = "// __global__ void add(int no)\n__global__ void re_add(int no) { add(1 / 2); }
            template <class T> __global__ void __launch_bounds__(64, 2) add(
                const Pair<T, T>* __restrict__ in, /* a, b */ T out[], unsigned int, int n = 3) {}";
        let names = parameter_names(text, "ns::add<float>").unwrap();
        let names: Vec<_> = names.iter().map(Option::as_deref).collect();
        assert_eq!(names, [Some("in"), Some("out"), None, Some("n")]);
        assert_eq!(parameter_names(text, "absent"), None);
    }
}
