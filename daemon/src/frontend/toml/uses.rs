//! Which targets use which libraries.

use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{Kind, Mistake, Result, Target};

/// For each target, the libraries that it uses, each before those that it uses in turn; and an order in
/// which each target follows its libraries.
pub fn order(targets: &[Target]) -> Result<(Vec<Vec<usize>>, Vec<usize>)> {
    let mut indices = FxHashMap::default();
    for (index, Target { name, .. }) in targets.iter().enumerate() {
        if indices.insert(name.get_ref(), index).is_some() {
            return Err(Mistake::at(name, format!("two targets are called `{}`", name.get_ref())));
        }
    }
    let is_library = |target: &&Target| matches!(target.kind, Kind::Static | Kind::Shared);
    let (mut used, mut order): (Vec<Option<Vec<usize>>>, _) = (vec![None; targets.len()], Vec::new());
    let mut stack: Vec<usize> = Vec::new();
    while let Some(index) = stack
        .last()
        .copied()
        .or_else(|| used.iter().position(Option::is_none).inspect(|&first| stack.push(first)))
    {
        let mut direct = Vec::new();
        for name in &targets[index].uses {
            let library = indices.get(name.get_ref()).copied().filter(|&other| is_library(&&targets[other]));
            let library = library.ok_or_else(|| {
                Mistake::unknown(
                    "library",
                    name,
                    targets.iter().filter(is_library).map(|target| target.name.get_ref().as_str()),
                )
            })?;
            if let Some(start) = stack.iter().position(|&open| open == library) {
                let chain: Vec<&str> = stack[start..]
                    .iter()
                    .chain([&library])
                    .map(|&open| targets[open].name.get_ref().as_str())
                    .collect();
                return Err(Mistake::at(
                    name,
                    format!("these libraries use each other: {}", chain.join(" -> ")),
                ));
            }
            direct.push(library);
        }
        if let Some(&waiting) = direct.iter().find(|&&library| used[library].is_none()) {
            stack.push(waiting);
            continue;
        }
        let (mut all, mut seen) = (
            direct
                .iter()
                .flat_map(|&library| [library].into_iter().chain(used[library].iter().flatten().copied()))
                .rev()
                .collect::<Vec<_>>(),
            FxHashSet::default(),
        );
        all.retain(|&library| seen.insert(library));
        all.reverse();
        used[index] = Some(all);
        order.extend(stack.pop());
    }
    Ok((used.into_iter().flatten().collect(), order))
}
