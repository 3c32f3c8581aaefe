//! Before a unit is compiled, looks for it among the offers of other checkouts: first in the local cache,
//! then in the remote one. Many units look at once, and none takes a job slot for it.

use tokio::task::block_in_place;

use super::build::{Build, Claims};
use super::channel::Done;
use super::flight::{Flight, Phase, Provider};
use super::plan::{Effect, PlanError};
use crate::graph::ActionId;
use crate::project::{Found, Project};
use crate::store::{Miss, Offer};

/// Enough to keep the connections busy. Each answer is held in memory until it has been weighed.
const MOST_INQUIRIES: usize = 256;

impl Build {
    pub(super) fn seek(&mut self, project: &mut Project, claims: &mut Claims) {
        if self.has_given_up() {
            return self.stop_seeking(claims);
        }
        while self.inquiries.len() < MOST_INQUIRIES
            && let Some(id) = self.unsought.pop_front()
        {
            let Some(flight) = self.flights.remove(&id) else { continue };
            let is_free = project.graph.get(id).is_some() && !claims.contains_key(&id);
            match project.offers_name(flight.task).filter(|_| is_free) {
                Some(name) => {
                    let offers = project.services().store.offers(name);
                    self.weigh_offers(project, claims, id, flight, Provider::OtherCheckout, offers)
                }
                None => self.enqueue(project, id, flight),
            }
        }
    }

    pub(super) fn stop_seeking(&mut self, claims: &mut Claims) {
        for (id, task) in self.inquiries.drain() {
            task.abort();
            self.flights.remove(&id);
            claims.remove(&id);
        }
    }

    fn inquire(
        &mut self,
        project: &Project,
        id: ActionId,
        work: impl Future<Output = Done> + Send + 'static,
    ) {
        self.inquiries
            .insert(id, self.mailbox.delegate_remotely(project.services(), self.client.id, id, work));
    }

    pub(super) fn weigh_offers(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        flight: Flight,
        provider: Provider,
        offers: Vec<Offer>,
    ) {
        let (prospect, found) = match project.prospect(flight.task, offers, &self.context) {
            Ok(prospect) => prospect,
            Err(miss) => return self.missed(project, claims, id, flight, provider, miss),
        };
        let services = project.services().clone();
        match (provider == Provider::Remote).then(|| services.remotes.cache(&self.context)).flatten() {
            None => self
                .mailbox
                .delegate(&services, self.client.id, id, |_| Done::Chosen(prospect.choose().map(Box::new))),
            Some(cache) => self.inquire(project, id, async move {
                Done::Chosen(match block_in_place(|| prospect.choose()) {
                    Ok(offer) => cache
                        .download(&offer, &services.store)
                        .await
                        .map(|()| Box::new(offer))
                        .ok_or(Miss::RemoteFault),
                    Err(miss) => Err(miss),
                })
            }),
        }
        self.hand_over(claims, id, flight, Phase::Choosing(provider, found.into()));
    }

    pub(super) fn missed(
        &mut self,
        project: &Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
        provider: Provider,
        miss: Miss,
    ) {
        flight.miss = flight.miss.max(Some(miss));
        let is_worth_asking = provider == Provider::OtherCheckout && !self.client.is_finished();
        let cache = is_worth_asking.then(|| project.services().remotes.cache(&self.context)).flatten();
        match cache.zip(project.offers_name(flight.task)) {
            Some((cache, _)) if cache.is_down() => {
                self.missed(project, claims, id, flight, Provider::Remote, Miss::RemoteFault)
            }
            Some((cache, name)) => {
                self.inquire(project, id, async move { Done::Offered(cache.offers(name).await) });
                self.hand_over(claims, id, flight, Phase::Asking);
            }
            None => self.enqueue_unless_over(project, id, flight),
        }
    }

    pub(super) fn take_offer(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
        (offer, found): (Offer, Found),
    ) -> Result<(), PlanError> {
        // Somebody has compiled this very text, which makes the unit a canary.
        self.confirm_contexts(
            project,
            &flight,
            offer.result.diagnostics.is_empty() && offer.result.provenance.skipped.is_none(),
        );
        let found = project.take_offer(flight.task, offer, found);
        if self.is_ahead {
            project.services().workers.wait_for_writes();
            self.plan.finish(id, Effect::None, false);
            return Ok(());
        }
        flight.remarks = vec![match flight.provider {
            Some(Provider::Remote) => "it came from the remote cache".into(),
            _ => "it came from another checkout or build directory, or from a pack".into(),
        }];
        self.restore(project, claims, id, flight, found)
    }
}
