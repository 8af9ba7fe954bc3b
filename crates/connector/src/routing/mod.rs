//! Connector `routing`: hands each part of a batch to the pipelines of the rows that match it.

mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures_util::future::join_all;
use pipespan_core::{
    Batch, Consumer, Context, Next, Refusal, Signal, StartError, async_trait,
    component::{ConnectorConfig, Route},
    config::{ConfigError, FromConfig, Section},
};
use table::Table;

pub(crate) struct Routing(Arc<Table>);

impl FromConfig for Routing {
    fn read(s: &mut Section<'_>) -> Result<Routing, ConfigError> {
        Ok(Routing(Arc::new(Table::read(s)?)))
    }
}

impl ConnectorConfig for Routing {
    fn output(&self, input: Signal) -> Option<Signal> {
        Some(input)
    }

    fn check_routes(&self, pipelines: &[&str]) -> Result<(), ConfigError> {
        self.0.positions_in(pipelines).map(drop)
    }

    fn build(&self, _: &mut Context<'_>, _: Next, routes: &[Route]) -> Result<Next, StartError> {
        let ids: Vec<&str> = routes.iter().map(|route| &route.pipeline[..]).collect();
        let next = self.0.positions_in(&ids)?.into_iter().map(|at| routes[at].next.clone()).collect();
        Ok(Arc::new(Router { table: self.0.clone(), next }))
    }
}

struct Router {
    table: Arc<Table>,
    /// The first stage of each of the table's pipelines.
    next: Vec<Next>,
}

#[async_trait]
impl Consumer for Router {
    async fn consume(&self, mut batch: Batch) -> Result<(), Refusal> {
        let (origin, receipts) = (batch.origin(), batch.receipts().clone());
        let offer = async |(index, part): (usize, Option<Batch>)| {
            let branch = (std::ptr::from_ref(self).addr(), index);
            let is_due =
                |part: &Batch| !part.is_empty() && !receipts.as_ref().is_some_and(|it| it.has(branch));
            let Some(mut part) = part.filter(is_due) else { return Ok(()) };
            origin.iter().for_each(|origin| part.set_origin(origin.clone()));
            // Two parts may meet again downstream, where a receipt for one must not count for the other.
            *part.receipts() = receipts.as_ref().map(|receipts| receipts.behind(branch));
            self.next[index].consume(part).await?;
            receipts.iter().for_each(|receipts| receipts.add(branch));
            Ok(())
        };
        let results = join_all(self.table.divide(batch)?.into_iter().enumerate().map(&offer)).await;
        // If a retry would help any pipeline, the sender must hear that.
        results.into_iter().filter_map(Result::err).max_by_key(Refusal::is_retryable).map_or(Ok(()), Err)
    }
}
