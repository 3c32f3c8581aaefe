//! What this checkout offers to others, and which of their offers are of its own text.

use bstr::BString;
use rbuild_protocol::Context;

use super::understood::{equivalent_key, locale};
use super::{Found, Project};
use crate::cc::imprint::leaking_flag;
use crate::cc::language::Language;
use crate::digest::{Digest, KeyBuilder};
use crate::graph::FileId;
use crate::query::{self, Key, Shape, Task, UnitShape};
use crate::reuse::offering::{Prospect, Setting};
use crate::reuse::paths::Inquiry;
use crate::source::scan::Traits;
use crate::store::{ActionResult, Miss, Offer, Provenance, Shelf};

impl Project {
    /// The name of the record of offers for a unit. None if it is not cached.
    pub fn offers_name(&self, task: Task) -> Option<Digest> {
        let Shape::Unit(unit) = query::shape(&self.db, task) else { return None };
        let name = || {
            KeyBuilder::new("offers")
                .digest(query::recipe(&self.db, task))
                .digest(self.db.digest(unit.source))
                .finish()
        };
        unit.tracked_only(&self.db).is_none().then(name)
    }

    pub(super) fn setting(&self, unit: &UnitShape, key: &Key, files: &[FileId]) -> Setting {
        let (db, setup) = (&self.db, unit.setup.setup(&self.db));
        Setting {
            checkout: db.checkout.clone(),
            setup: setup.clone(),
            directory: db.environment().get("PWD").unwrap_or(&db.root).clone(),
            files: files.iter().map(|&file| db.paths.get(file)).collect(),
            lists_its_files: unit.keeps_depfile,
            is_opaque: unit.makes_precompiled_header
                || unit.reads_other_files()
                || key.traits.has(Traits::PRECOMPILED)
                || self.respells_system_headers(unit),
        }
    }

    /// GCC names a system header by its real path where that is shorter, which depends on the checkout's.
    fn respells_system_headers(&self, unit: &UnitShape) -> bool {
        let (db, setup) = (&self.db, unit.setup.setup(&self.db));
        let is_shorter = |folder: BString| {
            db.locate(&folder).canonicalize().is_ok_and(|real| real.as_os_str().len() < folder.len())
        };
        setup.folders("-isystem").chain(setup.folders("-idirafter")).any(is_shorter)
    }

    /// `is_exact` if the compiler reads all of `files`.
    pub(super) fn inquiry(&self, unit: &UnitShape, files: &[FileId], is_exact: bool) -> Inquiry {
        let (db, setup) = (&self.db, unit.setup.setup(&self.db));
        let versions = files.iter().map(|&file| (file, db.digest(file)));
        let case = self.case_of(unit, versions, is_exact).filter(|_| setup.language != Language::Assembly);
        Inquiry::new(setup, &db.checkout, unit.tool(db).is_clang(), case)
    }

    /// Gives what a worker does with a compile's result once that is stored.
    pub(super) fn offer_later(
        &self,
        task: Task,
        key: &Key,
        files: &[FileId],
        provenance: Provenance,
        context: &Context,
    ) -> Option<impl FnOnce(ActionResult) + use<>> {
        let (Shape::Unit(unit), Some(name)) = (query::shape(&self.db, task), self.offers_name(task)) else {
            return None;
        };
        let (setting, key, services) =
            (self.setting(unit, key, files), key.portable, self.services().clone());
        let cache = (context.settings.remote.uploads && provenance == Provenance::default())
            .then(|| services.remotes.cache(context))
            .flatten();
        let upload = cache.and_then(|cache| cache.promise_upload(self.wake.clone()));
        let upload =
            upload.map(|upload| (upload, self.inquiry(unit, files, unit.lists_all), services.workers.busy()));
        Some(move |result| {
            let Some(offer) = setting.offer(&services.store, key, result) else { return };
            services.store.put_offer(name, offer.clone());
            if let Some((upload, inquiry, busy)) = upload {
                services.clone().remotes.runtime().spawn(async move {
                    // So that no reader has to find it out.
                    let with_reach =
                        || Offer { reach: offer.reach.or_else(|| Some(inquiry.reach())), ..offer };
                    upload.send(name, with_reach, &services.store).await;
                    drop(busy);
                });
            }
        })
    }

    /// The offers that are of the unit's files as they are now, with its key and files in that case.
    pub fn prospect(
        &mut self,
        task: Task,
        offers: Vec<Offer>,
        context: &Context,
    ) -> Result<(Prospect, Found), Miss> {
        let mut miss = if offers.is_empty() { Miss::NewSourceOrCommand } else { Miss::OtherHeaders };
        let mut keys: Vec<(&Offer, Key, Vec<FileId>)> = Vec::new();
        for offer in &offers {
            if !keys.iter().any(|(other, ..)| other.files == offer.files) {
                let files = self.local_files(&offer.files);
                keys.push((offer, query::key_with(&self.db, task, &files), files));
            }
        }
        let is_offered =
            |key: &Key| key.not_cached.is_none() && offers.iter().any(|offer| offer.key == key.portable);
        let (_, key, discovered) = keys.into_iter().find(|(_, key, _)| is_offered(key)).ok_or(miss)?;
        let Shape::Unit(unit) = query::shape(&self.db, task) else { return Err(miss) };
        let is_refused = self.services().store.has_refused(key.portable);
        let mut fitting = Vec::new();
        for offer in offers.into_iter().filter(|offer| offer.key == key.portable) {
            let result = &offer.result;
            let is_whole = result.outputs.len() == unit.outputs.len() && result.outputs[0].is_some();
            match () {
                _ if is_refused || !is_whole || !self.trusts(result.provenance) => {
                    miss = miss.max(Miss::Distrusted)
                }
                _ if !result.diagnostics.is_empty() && result.locale != locale(context) => {
                    miss = miss.max(Miss::OtherLanguage)
                }
                _ => fitting.push(offer),
            }
        }
        if fitting.is_empty() {
            return Err(miss);
        }
        let (setting, inquiry) =
            (self.setting(unit, &key, &discovered), self.inquiry(unit, &discovered, unit.lists_all));
        Ok((
            Prospect { offers: fitting, setting, inquiry },
            Found { key: key.digest, discovered, result: ActionResult::default() },
        ))
    }

    /// Makes the offer, whose outputs are in the cache, this checkout's own result.
    pub fn take_offer(&self, task: Task, offer: Offer, found: Found) -> Found {
        let result = ActionResult {
            diagnostics: self.db.checkout.local(&offer.result.diagnostics),
            ..offer.result.clone()
        };
        let key = if result.provenance.is_equivalent { equivalent_key(found.key) } else { found.key };
        let (stored, recipe, name) = (result.clone(), query::recipe(&self.db, task), self.offers_name(task));
        self.services().store_later(move |store| {
            store.put_record(Shelf::Results, key, &stored);
            store.put_list(recipe, offer.files.clone());
            name.into_iter().for_each(|name| store.put_offer(name, offer.clone()));
        });
        Found { result, ..found }
    }

    pub fn explain_miss(&self, task: Task, miss: Miss) -> String {
        let map = format!("-ffile-prefix-map={}=.", self.db.checkout.project());
        let elsewhere = "the cache has it from another checkout or build directory, but";
        let flag = match query::shape(&self.db, task) {
            Shape::Unit(unit) => leaking_flag(unit.setup.setup(&self.db)).map(bstr::BStr::new),
            _ => None,
        };
        match (miss, flag) {
            (Miss::NewSourceOrCommand, _) => "the cache had no result for these inputs".into(),
            (Miss::OtherHeaders, _) => {
                "the cache had no result for these inputs: it has this source, but with other headers".into()
            }
            (Miss::RemoteFault, _) => {
                "the local cache had no result for these inputs, and the remote one failed".into()
            }
            (Miss::Distrusted, _) => {
                "the cache's result was made by a shortcut that is off or has been mended, or it has failed `rbuild verify`".into()
            }
            (Miss::OtherLanguage, _) => "the cache's result has warnings from another locale".into(),
            (_, Some(flag)) => {
                format!("{elsewhere} under {flag} an object can hold paths that no prefix map reaches")
            }
            (Miss::PathInDebugInfo, _) => format!(
                "{elsewhere} its debug information holds paths; {map} in both would mend that, if their build directories are named alike"
            ),
            (Miss::PathInFileMacro, _) => {
                format!("{elsewhere} it uses __FILE__, as assert does; {map} in both would mend that")
            }
            (Miss::PathInCode, _) => format!(
                "{elsewhere} an output holds a path, such as one from -D, that only a relative one would mend"
            ),
        }
    }
}
