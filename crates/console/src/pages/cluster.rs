//! The nodes, their clients and their slow commands.

use std::cmp::Reverse;

use bytesize::ByteSize;
use cluster::NodeReport;
use maud::{Markup, html};
use resp::Value;

use super::layout::{Page, Section};
use super::or_notice;
use crate::findings;
use crate::view::format::{self, count, counted, excerpt};
use crate::view::parts::{Tabs, action, empty, number, pager, time};
use crate::view::url::Url;
use crate::visit::{Result, ShardReport, ValueExt, Visit, words};

const MAX_ROWS: usize = 100;
const WORD_LETTERS: usize = 80;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let tabs = Tabs(vec![("clients", "Clients", None), ("slow", "Slow commands", None)]);
    let tab = tabs.current(&visit.query);
    let content =
        async { if tab == "clients" { clients(visit).await } else { slow_commands(visit).await } };
    let (reports, content) = tokio::join!(visit.reports(), content);
    let body = html! {
        .title { h1 { "Cluster" } }
        (findings::list(&findings::of_cluster(reports.as_deref().unwrap_or_default(), &visit.silent_shards())))
        section.card #nodes { (or_notice(reports.map(|all| html! { @for report in &all { (nodes(visit, report)) } }))) }
        section.card #views { (tabs.links(&Url::new("/cluster"), &visit.query)) div id={ "view-" (tab) } { (or_notice(content)) } }
    };
    Ok(Page::new(Section::Cluster, "Cluster", body))
}

fn nodes(visit: &Visit, ShardReport { shard, report }: &ShardReport) -> Markup {
    let slots = visit
        .others
        .as_ref()
        .zip(shard.as_ref())
        .map(|(others, name)| others.state.topology.slots_of(name));
    let transfer =
        shard.iter().fold(Url::new("/transfer-leader"), |url, name| url.with("shard", name));
    let may_transfer = report.leader.is_some() && visit.may(&words!["MQ.TRANSFERLEADER"]);
    html! {
        .title { h2 { (shard.as_deref().unwrap_or("Nodes")) } span.faint {
            @if let Some(slots) = slots { (counted(slots.len() as u64, "slot")) " · " }
            "Format version " (report.format) } }
        table.stacked {
            thead { tr { @for label in ["Node", "Role", "Lag", "Disk", "Version"] { th scope="col" { (label) } } td {} } }
            tbody {
                @for node @ NodeReport { address, id, role, lag, version, .. } in &report.nodes {
                    tr id={ "node-" (id) } {
                        th.name scope="row" title={ "id " (id) } { (address) }
                        td data-label="Role" { span.badge.good[role == "leader"].critical[node.term.is_none()] { (role) } }
                        td data-label="Lag" { (number(*lag)) }
                        td data-label="Disk" { (disk(node)) }
                        td data-label="Version" { (version.as_deref().unwrap_or(if node.term.is_some() { "0.1.0" } else { "–" })) }
                        td.number {
                            @if may_transfer && node.voter && role == "follower" {
                                (action(&transfer.with("node", address), "Make leader…", false))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn disk(node: &NodeReport) -> Markup {
    let Some((size @ 1.., free)) = node.disk_bytes.zip(node.disk_free_bytes) else {
        return number(None);
    };
    html! {
        span {
            meter.critical[node.disk_full == Some(true)] value=(size.saturating_sub(free)) max=(size) aria-label="Used" {}
            " " (ByteSize::b(free)) span.faint { " free of " (ByteSize::b(size)) }
        }
    }
}

async fn clients(visit: &Visit<'_>) -> Result<Markup> {
    let (lines, search) = (visit.clients().await?, visit.query.text("q"));
    let field = |line: &'_ str, name: &str| -> String {
        let value = line.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        excerpt(value.unwrap_or_default().as_bytes(), WORD_LETTERS)
    };
    let seconds = |line, name| format::age(field(line, name).parse::<u64>().unwrap_or(0) * 1000);
    let lowered = search.to_lowercase();
    let found = Vec::from_iter(
        lines.lines().filter(|line| search.is_empty() || line.to_lowercase().contains(&lowered)),
    );
    Ok(html! {
        form.filters.padded #filters role="search" action="/cluster" {
            input #search type="search" name="q" value=(search) aria-label="Search the clients" autocomplete="off"
                placeholder="An address, a name, a user or a command";
        }
        @if found.is_empty() {
            (empty("No client is connected that matches", "These are the clients of all nodes that answer. The console is not among them."))
        } @else {
            table {
                thead { tr {
                    th scope="col" { "Client" }
                    @for label in ["User", "Node"] { th.wide scope="col" { (label) } }
                    th scope="col" { "Last command" }
                    @for label in ["Idle", "Connected"] { th.number.wide scope="col" { (label) } }
                } }
                tbody {
                    @for line in found.iter().take(MAX_ROWS) {
                        tr id={ "client-" (field(line, "id")) } {
                            th.name scope="row" { (field(line, "name")) " " span.faint { (field(line, "addr")) } }
                            @for name in ["user", "laddr"] { td.wide.name { (field(line, name)) } }
                            td { code { (field(line, "cmd")) } @if field(line, "flags").contains('b') { " " span.tag { "waiting" } } }
                            @for name in ["idle", "age"] { td.number.wide { (seconds(line, name)) } }
                        }
                    }
                }
            }
            @let all = counted(found.len() as u64, "client");
            (pager(if found.len() > MAX_ROWS { format!("The first {MAX_ROWS} of {all}. Search to see others.") } else { all }, &[]))
        }
    })
}

async fn slow_commands(visit: &Visit<'_>) -> Result<Markup> {
    let entries = visit.slow_log().await?;
    let mut entries =
        Vec::from_iter(entries.iter().filter_map(|it| Some(Value::decode(it).ok()??.0)));
    entries.sort_by_key(|entry| Reverse(entry.at(0).number()));
    if entries.is_empty() {
        return Ok(empty(
            "No command has been slow",
            "Those that take longer than --slowlog-threshold on any node show here.",
        ));
    }
    Ok(html! {
        table {
            thead { tr {
                th scope="col" { "Command" }
                th.number scope="col" { "Took" }
                th.wide scope="col" { "Client" }
                th.number.wide scope="col" { "When" }
            } }
            tbody {
                @for entry in entries.iter().take(MAX_ROWS) {
                    tr id={ "slow-" (entry.at(0).text()) } {
                        td { code.name { @for word in entry.at(3).items() { (excerpt(word.bytes(), WORD_LETTERS)) " " } } }
                        td.number { (count(entry.at(2).number().unwrap_or(0) / 1000)) " ms" }
                        td.wide { (entry.at(5).text()) " " span.faint { (entry.at(4).text()) } }
                        td.number.wide { (time(entry.at(1).number().unwrap_or(0) * 1000, visit.now_ms())) }
                    }
                }
            }
        }
    })
}
