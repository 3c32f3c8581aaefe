//! What a symbol's name says.

/// None for a name with C linkage.
pub fn demangle(symbol: &str) -> Option<String> {
    let name = symbol.split('@').next().filter(|name| name.starts_with("_Z"))?;
    let text = cpp_demangle::Symbol::new(name)
        .ok()
        .and_then(|symbol| symbol.demangle().ok())
        .unwrap_or_else(|| name.to_owned());
    let table = text.strip_prefix("{vtable(").and_then(|rest| rest.strip_suffix(")}"));
    Some(table.map_or_else(|| text.clone(), |class| format!("vtable for {class}")))
}

/// A demangled name, in parts that every demangler spells alike.
#[derive(PartialEq, Eq, Debug, Default)]
pub struct Name {
    /// Namespaces and classes, and then its own name, with no template arguments.
    pub path: Vec<String>,
    /// With the qualifiers after them, and no spaces. None for a variable, and for anything in C.
    pub parameters: Option<String>,
    pub is_template: bool,
    /// It is the virtual table or type information of the class at `path`.
    pub is_table: bool,
    /// Where the text has the class that holds it, if that is a template's instance.
    pub instance: Option<std::ops::Range<usize>>,
}

impl Name {
    pub fn parse(text: &str) -> Self {
        let table =
            ["vtable for ", "typeinfo for ", "VTT for "].iter().find_map(|prefix| text.strip_prefix(prefix));
        let (mut name, mut part, mut depth) =
            (Self { is_table: table.is_some(), ..Self::default() }, String::new(), 0usize);
        let (mut rest, mut start) = (table.unwrap_or(text), 0);
        while let Some(letter) = rest.chars().next() {
            let mut length = letter.len_utf8();
            match letter {
                '(' if rest.starts_with("(anonymous namespace)::") => {
                    length = "(anonymous namespace)::".len()
                }
                '(' if part == "operator" && rest.starts_with("()") => {
                    part += "()";
                    length = 2;
                }
                '(' if depth == 0 => {
                    name.parameters = Some(rest.replace(' ', "").replace("(void)", "()"));
                    break;
                }
                '[' if rest.starts_with("[abi:") => length = rest.find(']').map_or(1, |end| end + 1),
                _ if depth == 0
                    && part.strip_prefix("operator").is_some_and(|sign| {
                        !sign.starts_with(|next: char| next.is_alphanumeric() || next == '_')
                    }) =>
                {
                    part.push(letter)
                }
                '<' => (depth, name.is_template) = (depth + 1, true),
                '>' => depth = depth.saturating_sub(1),
                _ if depth > 0 => {}
                ':' => {
                    let end = text.len() - rest.len();
                    name.instance = name.instance.or(text[..end].ends_with('>').then_some(start..end));
                    name.path.extend((!part.is_empty()).then(|| std::mem::take(&mut part)));
                }
                // What came before is a template's return type.
                ' ' => {
                    (name.path, part, name.instance, start) =
                        (Vec::new(), String::new(), None, text.len() - rest.len() + 1)
                }
                _ => part.push(letter),
            }
            rest = &rest[length..];
        }
        name.path.push(part.replace(' ', ""));
        name
    }

    pub fn of_symbol(symbol: &str) -> Self {
        Self::parse(demangle(symbol).as_deref().unwrap_or(symbol))
    }

    pub fn last(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn scope(&self) -> &[String] {
        &self.path[..self.path.len() - 1]
    }

    /// A part that any symbol of this name has in its mangled form.
    pub fn stem(&self) -> &str {
        self.path
            .iter()
            .rfind(|part| !part.starts_with("operator"))
            .map_or("", |part| part.trim_start_matches('~'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_into_its_parts() {
        for (text, path, parameters) in [
            ("plain", "plain", None),
            (
                "a::B<std::pair<int, void (*)(int)> >::size[abi:cxx11](int) const",
                "a B size",
                Some("(int)const"),
            ),
            ("std::vector<int> a::twice<int>(int)", "a twice", Some("(int)")),
            ("a::(anonymous namespace)::operator<<(A const&, int)", "a operator<<", Some("(Aconst&,int)")),
            ("A::operator()()", "A operator()", Some("()")),
            ("vtable for a::B", "a B", None),
        ] {
            let name = Name::parse(text);
            assert_eq!((&*name.path.join(" "), name.parameters.as_deref()), (path, parameters));
        }
    }
}
