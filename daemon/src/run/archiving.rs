//! Archives that the daemon writes itself.

use std::fs;
use std::time::Instant;

use super::build::{Build, Claims};
use super::channel::Done;
use super::flight::{Flight, Phase};
use crate::cc::archiver;
use crate::cc::command::{Recognised, file_name};
use crate::files::HASH_LIMIT;
use crate::graph::ActionId;
use crate::project::{Produced, Project};
use crate::query::{self, Shape};
use crate::store::journal::Record;

impl Build {
    /// Says whether a worker has taken the action.
    pub(super) fn archive_in_process(
        &mut self,
        project: &Project,
        claims: &mut Claims,
        id: ActionId,
    ) -> bool {
        let (db, flight) = (&project.db, &self.flights[&id]);
        let Shape::Archive(shape) = query::shape(db, flight.task) else { return false };
        let Some(Recognised::Archive(archive)) = query::recognise(db, flight.task) else { return false };
        let mut tools = shape.tools(db);
        let is_deterministic =
            tools.next().is_some_and(|ar| ar.toolchain.is_deterministic || archive.mode().contains(&b'D'))
                && tools.all(|ranlib| ranlib.toolchain.is_deterministic);
        let mut names: Vec<&[u8]> = archive.members.iter().map(|member| file_name(member)).collect();
        names.sort_unstable();
        let size: u64 =
            shape.members.iter().filter_map(|&member| db.stamp(member)).map(|stamp| stamp.size).sum();
        // Versions of `ar` differ on members of one name.
        let is_ordinary = !shape.is_thin && names.is_sorted_by(|one, next| one < next) && size <= HASH_LIMIT;
        if flight.must_be_plain || !is_ordinary || !is_deterministic || !shape.uses_binutils(db) {
            return false;
        }
        let (root, output, owner) = (db.locate(b""), db.absolute(shape.output), project.owner);
        self.mailbox.delegate(project.services(), self.client.id, id, move |services| {
            let read = |path: &'_ bstr::BString| {
                fs::read(root.join(rbuild_protocol::AsPath::as_path(&path[..]))).ok()
            };
            let members: Option<Vec<_>> =
                archive.members.iter().map(|path| Some((&path[..], read(path)?))).collect();
            let written = members
                .and_then(|members| archiver::write(&members))
                .and_then(|bytes| owner.write(&output, &bytes).ok());
            Done::Written(written.map(|()| Produced {
                outputs: vec![services.contents.output(&output).ok()],
                ..Produced::default()
            }))
        });
        let flight = self.flights.remove(&id).expect("a queued action has a flight");
        self.begin(project, id, flight.task, &flight.cause);
        let record = Record { milliseconds: 1, build: self.number, ..Record::default() };
        let phase = Phase::Collecting(project.origin(flight.task), record.into(), Default::default());
        self.hand_over(claims, id, Flight { began: Some(Instant::now()), ..flight }, phase);
        true
    }
}
