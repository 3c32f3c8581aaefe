//! Reads the manifest, keeping the place of each word for errors.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::graph::nearest;

const FORMAT_VERSION: &str = "1";

pub type Word = Spanned<String>;

/// A message, and the byte of the manifest at which it points.
pub struct Mistake(pub usize, pub String);
pub type Result<T> = std::result::Result<T, Mistake>;

impl Mistake {
    pub fn at<T>(place: &Spanned<T>, message: String) -> Self {
        Self(place.span().start, message)
    }

    /// Points at a name that is not among `known`.
    pub fn unknown<'a>(what: &str, name: &Word, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let hint = match nearest(name.get_ref(), known.clone()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.clone().next().is_none() => "none is declared".into(),
            None => format!("the choices are: {}", known.collect::<Vec<_>>().join(", ")),
        };
        Self::at(name, format!("unknown {what} `{}`; {hint}", name.get_ref()))
    }

    pub fn show(&self, path: &str, text: &str) -> String {
        let before = &text[..text.floor_char_boundary(self.0)];
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let (line, column) = (before.matches('\n').count() + 1, before[start..].chars().count());
        format!(
            "{path}:{line}:{}: {}\n{}\n{:column$}^",
            column + 1,
            self.1,
            text[start..].lines().next().unwrap_or_default(),
            ""
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Static,
    Shared,
    Executable,
    Test,
}

#[derive(Default)]
pub struct Settings {
    pub include: Vec<Word>,
    pub defines: Vec<Word>,
    pub flags: Vec<Word>,
    pub link_flags: Vec<Word>,
}

pub struct Target {
    pub name: Word,
    pub kind: Kind,
    pub sources: Vec<Word>,
    pub uses: Vec<Word>,
    pub packages: Vec<Word>,
    pub linker_script: Option<Word>,
    pub private: Settings,
    pub public: Settings,
}

#[derive(Default)]
pub struct Manifest {
    pub c_standard: Option<Word>,
    pub cxx_standard: Option<Word>,
    pub targets: Vec<Target>,
    pub profiles: Vec<(Word, Settings)>,
}

type Value<'a> = Spanned<DeValue<'a>>;

struct Table<'a>(&'a DeTable<'a>);

fn word<T: ToString>(text: &Spanned<T>) -> Word {
    Spanned::new(text.span(), text.get_ref().to_string())
}

fn text(value: &Value, key: &str) -> Result<Word> {
    match value.get_ref() {
        DeValue::String(text) if !text.contains(['\0', '\n']) => {
            Ok(Spanned::new(value.span(), text.to_string()))
        }
        DeValue::Integer(number) => Ok(Spanned::new(value.span(), number.to_string())),
        _ => Err(Mistake::at(value, format!("`{key}` takes one line of text in quotes"))),
    }
}

impl<'a> Table<'a> {
    fn of(value: &'a Value<'a>, name: &str) -> Result<Self> {
        value
            .get_ref()
            .as_table()
            .map(Self)
            .ok_or_else(|| Mistake::at(value, format!("expected a table here, such as [{name}]")))
    }

    fn with_keys(self, known: &[&str]) -> Result<Self> {
        match self.0.keys().find(|key| !known.contains(&key.get_ref().as_ref())) {
            Some(key) => Err(Mistake::unknown("key", &word(key), known.iter().copied())),
            None => Ok(self),
        }
    }

    fn text(&self, key: &str) -> Result<Option<Word>> {
        self.0.get(key).map(|value| text(value, key)).transpose()
    }

    fn list(&self, key: &str) -> Result<Vec<Word>> {
        let Some(value) = self.0.get(key) else { return Ok(Vec::new()) };
        let items = value
            .get_ref()
            .as_array()
            .ok_or_else(|| Mistake::at(value, format!("`{key}` takes a list, such as [\"one\", \"two\"]")))?;
        items.iter().map(|item| text(item, key)).collect()
    }

    fn settings(&self, prefix: &str) -> Result<Settings> {
        let list = |key| self.list(&format!("{prefix}{key}"));
        Ok(Settings {
            include: list("include")?,
            defines: list("defines")?,
            flags: list("flags")?,
            link_flags: list("link-flags")?,
        })
    }

    /// The tables `[section.NAME]`.
    fn named(&self, section: &str) -> Result<Vec<(Word, Self)>> {
        let (Some(value), example) = (self.0.get(section), format!("{section}.NAME")) else {
            return Ok(Vec::new());
        };
        let entry = |(name, value)| {
            let (name, table): (Word, _) = (word(name), Self::of(value, &example)?);
            let is_a_file_name = !name.get_ref().is_empty()
                && !name.get_ref().contains(['/', '\0', '\n'])
                && !name.get_ref().starts_with(['.', '-', '@']);
            if is_a_file_name {
                Ok((name, table))
            } else {
                Err(Mistake::at(
                    &name,
                    "a name must do as a file's: no slash, and no dot, dash or @ at its start".into(),
                ))
            }
        };
        Self::of(value, &example)?.0.iter().map(entry).collect()
    }
}

fn target(name: Word, table: Table, kind: Kind) -> Result<Target> {
    const KEYS: [&str; 13] = [
        "sources",
        "uses",
        "packages",
        "include",
        "defines",
        "flags",
        "link-flags",
        "linker-script",
        "public-include",
        "public-defines",
        "public-flags",
        "public-link-flags",
        "kind",
    ];
    let table = table.with_keys(&KEYS[..KEYS.len() - usize::from(kind != Kind::Static)])?;
    let kind = match table.text("kind")? {
        Some(word) if word.get_ref() == "shared" => Kind::Shared,
        Some(word) if word.get_ref() != "static" => {
            return Err(Mistake::unknown("kind", &word, ["static", "shared"].into_iter()));
        }
        _ => kind,
    };
    Ok(Target {
        name,
        kind,
        sources: table.list("sources")?,
        uses: table.list("uses")?,
        packages: table.list("packages")?,
        linker_script: table.text("linker-script")?,
        private: table.settings("")?,
        public: table.settings("public-")?,
    })
}

pub fn parse(text: &str) -> Result<Manifest> {
    let document = DeTable::parse(text).map_err(|error| {
        let place = error.span().unwrap_or_default().start;
        let start = text[..text.floor_char_boundary(place)].rfind('\n').map_or(0, |newline| newline + 1);
        // Text pasted from a web page has these, and they look like any other space.
        match text[start..].lines().next().and_then(|line| line.find('\u{a0}')) {
            Some(offset) => Mistake(start + offset, "this is a no-break space: type a plain one".into()),
            None => Mistake(place, error.message().into()),
        }
    })?;
    let top = Table(document.get_ref()).with_keys(&[
        "project",
        "library",
        "executable",
        "test",
        "profile",
        "version",
    ])?;
    if let Some(version) = top.text("version")?.filter(|version| version.get_ref() != FORMAT_VERSION) {
        return Err(Mistake::at(
            &version,
            format!("this rbuild reads version {FORMAT_VERSION} of the format"),
        ));
    }
    let mut manifest = Manifest::default();
    if let Some(project) = top.0.get("project") {
        let project = Table::of(project, "project")?.with_keys(&["name", "c-standard", "cxx-standard"])?;
        (manifest.c_standard, manifest.cxx_standard) =
            (project.text("c-standard")?, project.text("cxx-standard")?);
    }
    for (section, kind) in [("library", Kind::Static), ("executable", Kind::Executable), ("test", Kind::Test)]
    {
        for (name, table) in top.named(section)? {
            manifest.targets.push(target(name, table, kind)?);
        }
    }
    for (name, table) in top.named("profile")? {
        manifest.profiles.push((name, table.with_keys(&["flags", "defines", "link-flags"])?.settings("")?));
    }
    Ok(manifest)
}
