use pipespan_core::{
    Data, Graph, Origin, Receipts,
    attributes::attribute,
    proto::{Metric, Resource, ResourceMetrics, ScopeMetrics, metrics},
    testing::{Recorder, named_spans},
};

use super::*;

/// A router to the pipelines `a`, `b` and `rest`.
fn router(config: &str) -> Result<(Next, [Arc<Recorder>; 3]), String> {
    let recorders = [(); 3].map(|()| Recorder::new());
    let routes =
        ["a", "b", "rest"].iter().zip(&recorders).map(|(id, next)| Route::new(id.to_string(), next.clone()));
    let routing = Routing::from_yaml(config).map_err(|error| error.to_string())?;
    let router =
        routing.build(&mut Graph::dry_run().context("routing"), Recorder::new(), &routes.collect::<Vec<_>>());
    Ok((router.map_err(|error| error.to_string())?, recorders))
}

/// Spans `1` and `2` of the team `web`, and `3` of none, sent with `x-tenant: acme`.
fn batch() -> Batch {
    let mut resources = named_spans(&["1", "2"]).into_traces();
    resources[0].resource =
        Some(Resource { attributes: vec![attribute("team", "web")], ..Default::default() });
    resources.extend(named_spans(&["3"]).into_traces());
    let (mut batch, mut origin) = (Batch::from(resources), Origin::default());
    origin.metadata.push(("x-tenant".into(), "acme".into()));
    batch.set_origin(origin);
    batch
}

fn names(recorders: &[Arc<Recorder>; 3]) -> [String; 3] {
    recorders.each_ref().map(|recorder| recorder.spans().into_iter().map(|span| span.name).collect())
}

#[tokio::test]
async fn rows_take_their_part_in_order_and_the_default_gets_the_rest() {
    for (first, expected) in [
        (r#"condition: 'attributes["team"] == "web"'"#, ["12", "", "3"]),
        (r#"statement: 'route() where resource.attributes["team"] == nil'"#, ["3", "2", "1"]),
        (r#"condition: 'name != "1"', context: span, action: copy"#, ["23", "2", "13"]),
        (r#"condition: 'Len(attributes["team"]) == 3'"#, ["12", "", "3"]),
        (r#"condition: 'otelcol.client.metadata["X-Tenant"][0] == "acme"'"#, ["123", "", ""]),
        (r#"condition: 'request["X-Tenant"] == "acme"', context: request, action: copy"#, ["123", "2", "13"]),
        (r#"condition: 'request["other"] != "acme"', context: request"#, ["", "2", "13"]),
        ("condition: 'log.body == nil'", ["", "2", "13"]),
        (r#"condition: 'span.name == "2"', action: copy"#, ["2", "", "123"]),
    ] {
        let table =
            format!(r#"[{{{first}, pipelines: [a]}}, {{condition: 'span.name == "2"', pipelines: [b]}}]"#);
        let (router, recorders) = router(&format!("{{default_pipelines: [rest], table: {table}}}")).unwrap();
        router.consume(batch()).await.unwrap();
        assert_eq!(names(&recorders), expected, "{first}");
        assert!(recorders.iter().flat_map(|it| it.batches()).all(|part| part.origin().is_some()));
    }
}

#[tokio::test]
async fn a_statement_may_delete_what_it_routed_by() {
    let row =
        r#"statement: 'delete_key(attributes, "team") where attributes["team"] != nil', pipelines: [a, b]"#;
    let (router, recorders) = router(&format!("table: [{{{row}}}]")).unwrap();
    router.consume(batch()).await.unwrap();
    assert_eq!(names(&recorders), ["12", "12", ""]);
    assert_eq!(recorders[0].batches().remove(0).into_traces()[0].resource, Some(Resource::default()));
}

#[tokio::test]
async fn a_metric_is_divided_between_its_points() {
    let sum = |times: &[u64]| {
        let point = |&time_unix_nano| metrics::NumberDataPoint { time_unix_nano, ..Default::default() };
        let sum = metrics::Sum {
            data_points: times.iter().map(point).collect(),
            is_monotonic: true,
            ..Default::default()
        };
        let metrics = vec![Metric {
            name: "m".into(),
            data: Some(metrics::metric::Data::Sum(sum)),
            ..Default::default()
        }];
        let scope_metrics =
            vec![ScopeMetrics { scope: Some(Default::default()), metrics, ..Default::default() }];
        Data::Metrics(vec![ResourceMetrics {
            resource: Some(Resource::default()),
            scope_metrics,
            ..Default::default()
        }])
    };
    let (router, [a, _, rest]) = router(
        "{default_pipelines: [rest], table: [{condition: datapoint.time_unix_nano == 2, pipelines: [a]}]}",
    )
    .unwrap();
    router.consume(sum(&[1, 2, 3]).into()).await.unwrap();
    assert_eq!([a, rest].map(|it| it.batches().remove(0).into_data()), [sum(&[2]), sum(&[1, 3])]);
}

#[tokio::test]
async fn a_retry_goes_only_to_the_pipelines_that_refused() {
    let (router, recorders) =
        router(r#"{default_pipelines: [rest], table: [{condition: span.name == "1", pipelines: [a, b]}]}"#)
            .unwrap();
    let mut batch = batch();
    *batch.receipts() = Some(Receipts::default());
    recorders[1].refuse(Some(Refusal::retryable("full")));
    assert!(router.consume(batch.clone()).await.unwrap_err().is_retryable());
    recorders[1].refuse(None);
    router.consume(batch).await.unwrap();
    assert_eq!(names(&recorders), ["1", "1", "23"]);
}

#[tokio::test]
async fn under_propagate_nothing_of_a_failing_batch_is_delivered() {
    let table =
        r#"[{condition: span.name == "1", pipelines: [a]}, {condition: Len(span.kind) > 0, pipelines: [b]}]"#;
    let (router, recorders) = router(&format!("{{error_mode: propagate, table: {table}}}")).unwrap();
    assert!(router.consume(batch()).await.is_err());
    assert_eq!(names(&recorders), ["", "", ""]);
}

#[test]
fn a_table_that_would_not_work_is_refused() {
    for (row, expected) in [
        ("", "at least one row"),
        ("{pipelines: [a]}", "either `condition` or `statement`"),
        ("{condition: 'true'}", "at least one pipeline"),
        ("{condition: 'true', pipelines: [rset]}", "table[0].pipelines: `rset` is not a pipeline"),
        ("{statement: 'set(cache, {})', pipelines: [a]}", "expected `route()`"),
        ("{condition: 'true', context: request, pipelines: [a]}", "expected `request["),
    ] {
        let error = router(&format!("table: [{row}]")).err().expect(row);
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn receipts_further_down_outlast_a_retry_and_count_for_one_part_only() {
    let (shared, recorders) = router("table: [{condition: 'true', pipelines: [a, b]}]").unwrap();
    let routes = ["one", "others"].map(|id| Route::new(id.into(), shared.clone()));
    let config = r#"{default_pipelines: [others], table: [{condition: span.name == "1", pipelines: [one]}]}"#;
    let first = Routing::from_yaml(config)
        .unwrap()
        .build(&mut Graph::dry_run().context("routing"), shared, &routes)
        .unwrap();
    let mut batch = batch();
    *batch.receipts() = Some(Receipts::default());
    recorders[1].refuse(Some(Refusal::retryable("full")));
    assert!(first.consume(batch.clone()).await.is_err());
    recorders[1].refuse(None);
    first.consume(batch).await.unwrap();
    assert_eq!(names(&recorders), ["123", "123", ""]);
}
