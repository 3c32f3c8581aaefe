//! Dyndep files, which add inputs and outputs to actions in the middle of a build.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::lexer::{Lexer, Raw, Result, Token};
use crate::graph::paths::canonical;
use crate::graph::{ActionId, FileId, Graph, Paths, expand};

struct Addition {
    action: ActionId,
    inputs: Vec<FileId>,
    outputs: Vec<FileId>,
    restat: bool,
}

/// Applies `text`, the contents of `file`, to `users`: the actions that name it as their dyndep file.
pub fn apply(graph: &mut Graph, paths: &Paths, file: FileId, text: &[u8], users: &[ActionId]) -> Result<()> {
    let name = paths.show(file);
    let additions = parse(graph, paths, &mut Lexer::new(&name, text)?)?;
    let mentioned: FxHashSet<ActionId> = additions.iter().map(|addition| addition.action).collect();
    if let Some(user) = users.iter().find(|user| !mentioned.contains(user)) {
        return Err(format!("'{}' not mentioned in its dyndep file '{name}'", paths.show(user.0)));
    }
    // An output may move from one of these actions to another.
    users.iter().for_each(|&user| graph.retract(user));
    for Addition { action, inputs, outputs, restat } in additions {
        if graph[action].dyndep != Some(file) {
            return Err(format!(
                "dyndep file '{name}' mentions output '{}' whose build statement does not have a dyndep binding for the file",
                paths.show(action.0)
            ));
        }
        let extended = graph.extend(action, &inputs, &outputs, restat);
        extended.map_err(|output| format!("multiple rules generate {}", paths.show(output)))?;
    }
    Ok(())
}

fn literal(raw: Raw) -> Vec<u8> {
    let mut text = Vec::new();
    expand(raw.text, &mut text, |_, _| {});
    text
}

fn parse(graph: &Graph, paths: &Paths, lexer: &mut Lexer) -> Result<Vec<Addition>> {
    while lexer.accept(Token::Newline) {}
    if lexer.token() != Token::Word(b"ninja_dyndep_version") {
        return lexer.fail("expected 'ninja_dyndep_version = ...'");
    }
    let version = literal(lexer.value()?);
    if super::version_of(&version) != (1, 0) {
        return lexer.fail(format_args!("unsupported 'ninja_dyndep_version = {}'", version.as_bstr()));
    }
    let (mut additions, mut seen) = (Vec::new(), FxHashSet::default());
    loop {
        match lexer.token() {
            Token::Newline => {}
            Token::End => return Ok(additions),
            Token::Word(b"build") => {
                let Some(output) = lexer.path()?.map(literal) else { return lexer.fail("expected path") };
                let Some(action) = paths.find(&canonical(&output)).and_then(|file| graph.producer(file))
                else {
                    return lexer.fail(format_args!("no build statement exists for '{}'", output.as_bstr()));
                };
                if !seen.insert(action.id()) {
                    return lexer.fail(format_args!("multiple statements for '{}'", output.as_bstr()));
                }
                additions.push(statement(paths, lexer, action.id())?);
            }
            token => return lexer.unexpected(token),
        }
    }
}

fn statement(paths: &Paths, lexer: &mut Lexer, action: ActionId) -> Result<Addition> {
    let implicit = |lexer: &mut Lexer, what: &str| {
        if lexer.path()?.is_some() {
            return lexer.fail(format_args!("explicit {what} not supported"));
        }
        let mut raw = Vec::new();
        if lexer.accept(Token::Pipe) {
            lexer.paths(&mut raw)?;
        }
        Ok(raw.into_iter().map(|raw| paths.intern(&canonical(&literal(raw)))).collect())
    };
    let outputs = implicit(lexer, "outputs")?;
    lexer.expect(Token::Colon)?;
    if lexer.token() != Token::Word(b"dyndep") {
        return lexer.fail("expected build command name 'dyndep'");
    }
    let inputs = implicit(lexer, "inputs")?;
    if lexer.accept(Token::DoublePipe) {
        return lexer.fail("order-only inputs not supported");
    }
    lexer.expect(Token::Newline)?;
    let restat = match lexer.binding()? {
        Some((b"restat", value)) => !literal(value).is_empty(),
        Some(_) => return lexer.fail("binding is not 'restat'"),
        None => false,
    };
    Ok(Addition { action, inputs, outputs, restat })
}
