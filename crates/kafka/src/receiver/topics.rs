//! Which topics are read, and seeing to it that every partition of them has a reader.

use std::{collections::HashSet, time::Duration};

use krafka::{admin::AdminClient, consumer::Consumer};
use pipespan_core::{
    Signal,
    config::{ConfigError, Item, Pattern, Section, Setting},
};
use tokio::time::Instant;

use super::intake::Intake;
use crate::{
    cluster::{default_topic, removed, topic_name},
    encoding::Encoding,
};

/// Where one signal comes from.
pub(super) struct Source {
    pub(super) names: Vec<String>,
    patterns: Vec<Pattern>,
    excluded: Vec<Pattern>,
    pub(super) encoding: Encoding,
}

impl Source {
    pub(super) fn read(s: &mut Section<'_>, signal: Signal) -> Result<Source, ConfigError> {
        removed(s, "topic", "use the list `topics`")?;
        let (mut names, mut patterns) = (Vec::new(), Vec::new());
        let mut add = |item: &mut Item<'_>| {
            let text = String::parse(item)?;
            if text.starts_with('^') {
                patterns.push(Pattern::parse(item)?);
            } else {
                for name in text.split(',') {
                    names.push(topic_name(item, name.trim().into())?);
                }
            }
            Ok(())
        };
        s.get_with("topics", |list| list.each(&mut add))?;
        let excluded = s.get_with("exclude_topics", |list| list.each(Pattern::parse))?.unwrap_or_default();
        if patterns.is_empty() && !excluded.is_empty() {
            return Err(s.error(
                "exclude_topics",
                "applies only to `topics` that are patterns, which start with `^`",
            ));
        } else if patterns.is_empty() && names.is_empty() {
            names.push(default_topic(signal));
        }
        Ok(Source { names, patterns, excluded, encoding: Encoding::read(s)? })
    }

    pub(super) fn matches(&self, topic: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.is_match(topic));
        any(&self.patterns) && !any(&self.excluded)
    }
}

pub(super) struct Subscription<'a> {
    intake: &'a Intake,
    consumer: &'a Consumer,
    admin: AdminClient,
    topics: Vec<String>,
    chosen: Option<Instant>,
}

impl<'a> Subscription<'a> {
    pub(super) fn new(intake: &'a Intake, consumer: &'a Consumer, admin: AdminClient) -> Self {
        Subscription { intake, consumer, admin, topics: Vec::new(), chosen: None }
    }

    /// Subscribes, or brings the subscription up to date.
    ///
    /// The client never starts a rebalance because a topic was made or grew, and a broker starts none for a
    /// static member that returns with other topics. What edges wrote there would stay unread.
    pub(super) async fn tend(&mut self) -> krafka::Result<()> {
        let interval = self.intake.settings.cluster.refresh_interval;
        if self.chosen.is_none_or(|at| at.elapsed() >= interval) {
            let topics = self.choose().await?;
            if topics != self.topics {
                self.consumer.subscribe(&topics).await?;
            }
            (self.topics, self.chosen) = (topics, Some(Instant::now()));
        }
        if self.has_unread_partitions().await? {
            // The one way to make the client rejoin is a change to the list.
            self.consumer.subscribe(self.topics.iter().chain(self.topics.first())).await?;
            self.consumer.subscribe(&self.topics).await?;
        }
        Ok(())
    }

    async fn choose(&self) -> krafka::Result<Vec<String>> {
        let mut topics: Vec<String> = self.intake.sources().flat_map(|source| source.names.clone()).collect();
        if self.intake.sources().any(|source| !source.patterns.is_empty()) {
            let all = self.admin.list_topics(Default::default()).await?;
            topics.extend(all.into_iter().filter(|topic| self.intake.reads(topic)));
        }
        topics.sort_unstable();
        topics.dedup();
        Ok(topics)
    }

    async fn has_unread_partitions(&self) -> krafka::Result<bool> {
        let options = krafka::admin::DescribeConsumerGroupsOptions::default().timeout(Duration::from_secs(5));
        let groups = self.admin.describe_consumer_groups([&self.intake.settings.group.id], options).await?;
        // A group is unknown until its first member has joined.
        let stable = groups.into_values().filter(|group| group.as_ref().is_ok_and(|it| it.state == "Stable"));
        let Some(group) = stable.flatten().next() else { return Ok(false) };
        let read: HashSet<(&str, i32)> = (group.members.iter())
            .flat_map(|member| member.assignment.iter().flatten())
            .flat_map(|topic| topic.partitions.iter().map(|partition| (&topic.topic_name[..], *partition)))
            .collect();
        for topic in &self.topics {
            let known = self.consumer.fetch_metadata(Some(topic)).await?.topics;
            if known.iter().flat_map(|it| it.partitions.keys()).any(|it| !read.contains(&(topic, *it))) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
