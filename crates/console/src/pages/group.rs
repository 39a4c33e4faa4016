//! One consumer group.

use commands::queues::{GroupFigures, LIVE_FOR, ReaderId};
use commands::throughput::QueueId;
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::{message, or_notice};
use crate::findings;
use crate::messages::{self, Cursor, Message, PAGE_BYTES, PAGE_MESSAGES, Source};
use crate::settings::{POLICY, fields};
use crate::view::format::{self, count, name};
use crate::view::parts::{Tabs, action, age, empty, number, pager, queue_link, tile};
use crate::view::url::Url;
use crate::visit::{Result, ValueExt, Visit, words};

const MAX_CONSUMERS: usize = 200;

/// What each tab needs.
struct View<'a> {
    visit: &'a Visit<'a>,
    queue: &'a QueueId,
    group: &'a GroupFigures,
    /// The first page of this tab.
    url: Url,
}

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (queue, group) = visit.group().await?;
    let (id, key) = (queue.id(), &queue.key);
    let here = Url::of_group("/group", &id, &group.raw_name);
    let tabs = Tabs(vec![
        ("consumers", "Consumers", Some(group.consumers)),
        ("waiting", "Unread", Some(group.backlog.saturating_sub(group.pending + group.held))),
        ("pending", "Pending", Some(group.pending)),
        ("held", "Held", Some(group.held)),
        ("policy", "Policy", None),
    ]);
    let tab = tabs.current(&visit.query);
    let view = View { visit, queue: &id, group: &group, url: here.with("tab", tab) };
    let content = match tab {
        "consumers" => view.consumers().await,
        "waiting" => view.unread().await,
        "pending" => view.pending().await,
        "held" => view.held().await,
        _ => view.policy().await,
    };
    let may = |command| visit.may(&words![command, key, group.raw_name]);
    let body = html! {
        nav.crumbs aria-label="Path" { a href="/queues" { "Queues" } span { (queue_link(&id)) } }
        .title {
            h1 { span.name { (name(&group.raw_name)) } " " span.tag { "group" } }
            .actions {
                @if group.is_paused && may("MQ.RESUME") { (action(&here.at("/resume"), "Resume", false)) }
                @if !group.is_paused && may("MQ.PAUSE") { (action(&here.at("/pause"), "Pause…", false)) }
                @if group.backlog > 0 && may("MQ.PURGE") { (action(&here.at("/purge-group"), "Purge…", true)) }
            }
        }
        (findings::list(&findings::of_group(&queue, &group)))
        dl.tiles #tiles {
            (tile("Waiting", count(group.lag)))
            (tile("Oldest message", age(group.oldest_ms())))
            (tile("Live consumers", html! { (count(group.live_consumers)) span.faint { " of " (count(group.consumers)) } }))
            (tile("Finished", count(group.finished)))
            (tile("Timeouts", count(group.timeouts)))
            @if let Some((dead, target)) = group.dead_now.zip(group.dead_letter_key.as_ref()) {
                (tile("Dead letters", html! { a href=(findings::letters_url(&queue, &group, target)) { (count(dead)) } }))
            }
        }
        section.card #views { (tabs.links(&here, &visit.query)) div id={ "view-" (tab) } { (or_notice(content)) } }
    };
    Ok(Page::new(Section::Queues, &name(&group.raw_name), body))
}

impl View<'_> {
    async fn consumers(&self) -> Result<Markup> {
        let (QueueId { db, key }, group) = (self.queue, &self.group.raw_name);
        let all = self.visit.user.peek(*db, &words!["XINFO", "CONSUMERS", key, group]).await?;
        let readers = self.visit.monitor().readers().await;
        let consumer = |it| {
            let [pending, idle, inactive] =
                ["pending", "idle", "inactive"].map(|field| ValueExt::field(it, field).number());
            let name = ValueExt::field(it, "name").bytes();
            let is_live = readers.contains(&ReaderId::new(*db, key, group, name))
                || idle < Some(LIVE_FOR.as_millis() as u64);
            (name, is_live, pending, idle, inactive)
        };
        let mut consumers = Vec::from_iter(all.items().iter().map(consumer));
        consumers
            .sort_by_key(|(_, is_live, pending, ..)| (!is_live, !is_live && *pending == Some(0)));
        if consumers.is_empty() {
            let command =
                format!("XREADGROUP GROUP {} worker-1 STREAMS {} >", name(group), name(key));
            return Ok(empty(
                "No consumer is known",
                html! { "Start a worker that calls " code { (command) } "." },
            ));
        }
        Ok(html! {
            table {
                thead { tr {
                    th scope="col" { "Consumer" }
                    th scope="col" { "State" }
                    th.number scope="col" { "Pending" }
                    th.number.wide scope="col" { "Last message" }
                } }
                tbody {
                    @for &(consumer, is_live, pending, idle, inactive) in consumers.iter().take(MAX_CONSUMERS) {
                        @let link = self.url.with("tab", "pending").with("consumer", consumer);
                        tr id=(link) {
                            th.name scope="row" { (name(consumer)) }
                            td { @if is_live { span.badge.good { "live" } } @else { span.faint { "silent for " (age(idle)) } } }
                            td.number { @if pending > Some(0) { a href=(link) data-in-place { (number(pending)) } } @else { (number(pending)) } }
                            td.number.wide { (age(inactive)) @if inactive.is_some() { " ago" } }
                        }
                    }
                }
            }
            @if consumers.len() > MAX_CONSUMERS {
                (pager(format!("And {} more. CONSUMERTTL removes those that have gone.", count((consumers.len() - MAX_CONSUMERS) as u64)), &[]))
            }
        })
    }

    async fn unread(&self) -> Result<Markup> {
        let groups =
            self.visit.user.peek(self.queue.db, &words!["XINFO", "GROUPS", self.queue.key]).await?;
        let own = groups.items().iter().find(|it| it.field("name").bytes() == self.group.raw_name);
        let from = self.from(
            &own.map(|it| format!("({}", it.field("last-delivered-id").text())).unwrap_or_default(),
        );
        let (messages, next) =
            Cursor::new(self.visit, self.queue, Source::Stream, false, &from).page().await?;
        let rows = messages
            .iter()
            .map(|it| message::row(self.visit, self.queue, Source::Stream, it, html! {}, html! {}));
        let none = empty(
            "The group has read everything",
            "Messages that it is to get again are under Pending.",
        );
        Ok(self.list(rows.collect(), none, "In the order in which they will go out.", next))
    }

    async fn pending(&self) -> Result<Markup> {
        let (QueueId { db, key }, group, consumer) =
            (self.queue, &self.group.raw_name, self.visit.query.get("consumer"));
        let (from, limit) = (self.from("-"), (PAGE_MESSAGES + 1).to_string());
        let command = Vec::from_iter(
            words!["XPENDING", key, group, from, "+", limit].into_iter().chain(consumer),
        );
        let pending = self.visit.user.peek(*db, &command).await?;
        let (messages, next) =
            self.load(pending.items().iter().map(|it| it.at(0).text()).collect()).await?;
        let may_give_up =
            self.group.dead_letter_key.is_some() && self.visit.may(&words!["MQ.NACK", key, group]);
        let row = |(message, entry): (&Message, &resp::Value)| {
            let deliveries = entry.at(3).number().unwrap_or(0);
            let note = html! {
                @match entry.at(2).number() {
                    Some(idle) => { "with " b.name { (name(entry.at(1).bytes())) } " for " (format::age(idle)) },
                    None => "to go out again",
                }
                @if deliveries < i64::MAX as u64 { ", delivered " (count(deliveries)) "×" }
            };
            let give_up = Url::of_group("/give-up", self.queue, group).with("id", &message.id);
            let actions = html! { @if may_give_up { (action(&give_up, "Give up on it…", true)) } };
            message::row(self.visit, self.queue, Source::Stream, message, note, actions)
        };
        let rows = messages.iter().zip(pending.items()).map(row).collect();
        let whose =
            consumer.map_or("Delivered".into(), |consumer| format!("With {}", name(consumer)));
        let url = consumer.map_or(self.url.clone(), |consumer| self.url.with("consumer", consumer));
        let none = empty(
            "Nothing is pending",
            "A message is pending from its delivery until its acknowledgement.",
        );
        Ok(View { url, ..*self }.list(rows, none, &format!("{whose}, and not acknowledged."), next))
    }

    async fn held(&self) -> Result<Markup> {
        let (QueueId { db, key }, from, limit) =
            (self.queue, self.from("-"), (PAGE_MESSAGES + 1).to_string());
        let held = self
            .visit
            .user
            .peek(*db, &words!["MQ.HELD", key, self.group.raw_name, from, "+", "COUNT", limit])
            .await?;
        let (messages, next) =
            self.load(held.items().iter().map(|it| it.at(0).text()).collect()).await?;
        let rows = messages
            .iter()
            .map(|it| message::row(self.visit, self.queue, Source::Stream, it, html! {}, html! {}));
        let none = empty(
            "Nothing is held",
            "With ORDERBY, a message is held while an earlier one of the same key is out.",
        );
        Ok(self.list(rows.collect(), none, "Each waits for an earlier message of its key.", next))
    }

    async fn policy(&self) -> Result<Markup> {
        let (QueueId { db, key }, group) = (self.queue, &self.group.raw_name);
        let policy = self.visit.user.peek(*db, &words!["MQ.POLICY", key, group]).await?;
        Ok(html! {
            form.stack.padded #policy method="post" action=(Url::of_group("/set-policy", self.queue, group)) {
                (fields(POLICY, &policy))
                p.faint { "Write times as 500ms, 30s or 5m. Empty a field to clear it; a rule's value then applies, if there is one." }
                div { button.primary { "Change…" } }
            }
        })
    }

    fn from(&self, start: &str) -> String {
        Some(self.visit.query.text("from"))
            .filter(|from| !from.is_empty())
            .unwrap_or(start.to_owned())
    }

    /// A page of the entries with these ids, and the id at which the next page begins.
    async fn load(&self, ids: Vec<String>) -> Result<(Vec<Message>, Option<String>)> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        for id in ids {
            if messages.len() == PAGE_MESSAGES || bytes >= PAGE_BYTES {
                return Ok((messages, Some(id)));
            }
            let found =
                messages::for_group(self.visit, self.queue, &self.group.raw_name, &id).await?;
            bytes += found.as_ref().map_or(0, Message::bytes);
            messages.push(found.unwrap_or(Message { id, fields: Vec::new(), score: None }));
        }
        Ok((messages, None))
    }

    fn list(&self, rows: Vec<Markup>, none: Markup, caption: &str, next: Option<String>) -> Markup {
        let first = self.visit.query.get("from").map(|_| self.url.clone());
        html! {
            .messages #messages data-hold { @for row in &rows { (row) } }
            @if rows.is_empty() { (none) }
            @if !rows.is_empty() || first.is_some() {
                (pager(caption, &[("First", first), ("Next", next.map(|next| self.url.with("from", next)))]))
            }
        }
    }
}
