//! The command that makes a static library: remove it, run `ar`, and perhaps `ranlib`.

use bstr::BString;

use super::command::{ReadFile, expand_responses, file_name, is_named, next_command};

pub struct Archive {
    pub output: BString,
    /// The call of `ar`, as written.
    pub words: Vec<BString>,
    pub ranlib: Option<BString>,
    pub members: Vec<BString>,
}

impl Archive {
    /// Without the removal, `ar` would keep old members, and its result would depend on the past.
    pub fn parse(first: &[BString], rest: Option<&[u8]>, read: ReadFile) -> Option<Self> {
        let output = match first {
            [rm, force, output] if file_name(rm) == b"rm" && force == "-f" => output,
            [cmake, tool, rm, force, output]
                if file_name(cmake) == b"cmake"
                    && tool == "-E"
                    && (rm == "rm" || rm == "remove")
                    && force == "-f" =>
            {
                output
            }
            _ => return None,
        };
        let (words, rest) = next_command(rest?)?;
        let [program, mode, archive, members @ ..] = &words[..] else { return None };
        let adds = mode.iter().any(|letter| b"qr".contains(letter))
            && mode.iter().all(|letter| b"-qrcsDT".contains(letter));
        let members = expand_responses(members, read)?;
        if !is_named(program, &["ar"])
            || !adds
            || archive != output
            || members.iter().any(|member| member.starts_with(b"-"))
        {
            return None;
        }
        let ranlib = match rest.map(next_command) {
            None => None,
            Some(Some((words, None)))
                if words.len() == 2 && is_named(&words[0], &["ranlib"]) && words[1] == *output =>
            {
                Some(words[0].clone())
            }
            Some(_) => return None,
        };
        Some(Self { output: output.clone(), words, ranlib, members })
    }

    pub fn program(&self) -> &BString {
        &self.words[0]
    }

    pub fn mode(&self) -> &BString {
        &self.words[1]
    }

    /// A thin archive names its members and holds none of their bytes.
    pub fn is_thin(&self) -> bool {
        self.mode().contains(&b'T')
    }

    /// The script without the removal, writing to `output`.
    pub fn script(&self, output: &BString) -> BString {
        let mut words = self.words.clone();
        words[2] = output.clone();
        let calls =
            [words].into_iter().chain(self.ranlib.iter().map(|ranlib| vec![ranlib.clone(), output.clone()]));
        bstr::join(" && ", calls.map(|words| super::shell::join(&words))).into()
    }
}
