//! Builds a node's parts from the bottom up, and gives each task the parts that it uses.

use std::sync::Arc;

use engine::proto::Progress;
use engine::{Applied, Position};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use store::Format;
use tokio::net::TcpListener;

use super::config::Config;
use super::open::open_or_replace;
use super::tasks::Tasks;
use crate::admin::Admin;
use crate::admin::measure::Instruments;
use crate::admin::readiness::Probes;
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::data_dir::DataDir;
use crate::host::disk_health::DiskHealth;
use crate::host::disk_space::{DiskSpace, FullDisks};
use crate::host::duration_histogram;
use crate::host::gauge::Gauge;
use crate::host::health::Health;
use crate::host::pool::Pool;
use crate::maintenance::snapshots::SnapshotReceiver;
use crate::maintenance::{scrub, space, stall};
use crate::membership::description::Describer;
use crate::membership::{Members, changes, departure, formation, role, split, upgrade};
use crate::pubsub::fanout::Fanout;
use crate::pubsub::subscriber::PubSub;
use crate::raft::handle::RaftHandle;
use crate::raft::network::Network;
use crate::raft::state_machine::StateMachine;
use crate::raft::{Raft, settings};
use crate::read::barrier::Barrier;
use crate::read::reader::Reader;
use crate::read::threads::Threads;
use crate::read::watchers::Watchers;
use crate::services::admin::AdminService;
use crate::services::peer::{FollowerReport, PeerService};
use crate::services::relay::Relay;
use crate::state::thread::{EngineHandle, Observer};
use crate::tracking::Tracking;
use crate::transport::dialer::Dialer;
use crate::transport::listener;
use crate::write::forwarder::Forwarder;
use crate::write::reservation::Reservations;
use crate::write::{link, proposer};

pub(super) async fn start(mut config: Config) -> Result<super::Inner, Error> {
    let (peers, timeout) = (config.peers(), config.request_timeout);
    peers.check().await?;

    // The machine, and the data on it.
    let data_dir = Arc::new(DataDir::open(&config.data_dir)?);
    config.max_log_bytes =
        config.max_log_bytes.min(DiskSpace::measure(data_dir.path())?.room_for_log());
    // Tried now, so that a port in use is reported before any data is made.
    drop(listen(&config).await?);
    let (dialer, health) = (Arc::new(Dialer::new(config.trust.clone())), Health::default());
    let (log, store) = open_or_replace(&config, &data_dir, &dialer, &health).await?;
    let port = listen(&config).await?;
    let identity = data_dir.identity();
    identity.cluster.into_iter().for_each(|cluster| dialer.enter_cluster(cluster));
    dialer.require_format(identity.format);
    let (id, clock, full_disks) =
        (identity.node, Arc::new(Clock::new()), Arc::<FullDisks>::default());
    let tasks = Tasks::new(health.clone());

    // The engine, and Raft on top of it.
    let pool = Pool::new(config.pool_bytes);
    let forwarder = Arc::new(Forwarder::new(id, identity.boot, timeout));
    let (watchers, fanout) = (Arc::<Watchers>::default(), Arc::new(Fanout::new(pool.clone())));
    let tracking = Arc::<Tracking>::default();
    let observer = EngineObserver {
        tracking: tracking.clone(),
        forwarder: forwarder.clone(),
        watchers: watchers.clone(),
        fanout: fanout.clone(),
        data_dir: data_dir.clone(),
        dialer: dialer.clone(),
    };
    let (engine, raft_jobs) = EngineHandle::start(
        id,
        store.clone(),
        clock.clone(),
        config.script_timeout,
        health.clone(),
        observer,
    )?;
    let applied = engine.applied.clone();
    let disk = Arc::new(DiskHealth::new(log.disk_waits.clone(), engine.applying.clone(), timeout));
    let state_machine = StateMachine::new(store.clone(), engine.clone(), health.clone())?;
    let network = Network {
        dialer: dialer.clone(),
        clock: clock.clone(),
        full_disks: full_disks.clone(),
        disk: disk.clone(),
        health: health.clone(),
    };
    let raft = Raft::new(id, Arc::new(settings()), network, log.clone(), state_machine).await;
    let raft = RaftHandle::new(raft.map_err(Error::failed)?, id, &config.advertise);

    // Membership.
    let describer = Arc::new(Describer::new(
        raft.clone(),
        dialer.clone(),
        applied.clone(),
        full_disks.clone(),
        disk.clone(),
        config.hold_format,
    ));
    let members = Arc::new(Members::new(raft.clone(), dialer.clone(), peers, describer.clone()));
    let (peer_clusters, elections) = (Arc::new(Mutex::default()), Counter::default());
    tasks.spawn(formation::form_or_join(members.clone(), data_dir.clone()));
    tasks.spawn(changes::keep_reconciled(members.clone()));
    tasks.spawn(departure::remove_departed(members.clone()));
    tasks.spawn(upgrade::raise_when_supported(members.clone()));
    tasks.spawn(split::watch_peers(members.clone(), peer_clusters.clone()));
    tasks.spawn(role::follow_raft(
        members.clone(),
        engine.clone(),
        clock.clone(),
        full_disks.clone(),
        elections.clone(),
    ));

    // Writes.
    let reservations =
        Reservations { raft: raft.clone(), dialer: dialer.clone(), applied: applied.clone() };
    let commits = duration_histogram();
    tasks.spawn(proposer::run_jobs(raft.clone(), engine.clone(), commits.clone(), raft_jobs));
    tasks.spawn(link::keep_linked(
        forwarder.clone(),
        engine.clone(),
        raft.clone(),
        dialer.clone(),
        disk.clone(),
    ));

    // Reads and Pub/Sub.
    let (barrier, serve_barrier) = Barrier::new(
        raft.clone(),
        dialer.clone(),
        clock.clone(),
        applied.clone(),
        forwarder.timeout.clone(),
    );
    tasks.spawn(serve_barrier);
    let reader = Reader::new(
        Threads::new(store.clone(), health.clone()),
        barrier.clone(),
        watchers,
        forwarder.clone(),
        engine.watchdog.without_suspensions(),
    );
    let pubsub = Arc::new(PubSub {
        fanout: fanout.clone(),
        forwarder: forwarder.clone(),
        applied: applied.clone(),
    });
    tasks.spawn(fanout.clone().keep_backlog_small());
    let on_cut_off = {
        let tracking = tracking.clone();
        move || {
            fanout.cut_off();
            tracking.cut_off();
        }
    };
    tasks.spawn(link::watch_for_cut_off(forwarder.clone(), raft.clone(), timeout, on_cut_off));

    // The disk.
    tasks.spawn(space::watch_free_space(
        data_dir.clone(),
        store.clone(),
        applied.clone(),
        full_disks.clone(),
    ));
    tasks.spawn(space::keep_log_short(
        raft.clone(),
        log.clone(),
        store.clone(),
        full_disks.clone(),
        config.max_log_bytes,
    ));
    tasks.spawn(space::reclaim(store.clone(), applied.clone(), full_disks.clone()));
    tasks.spawn(space::keep_scans_fast(store.clone()));
    tasks.spawn(scrub::keep_scrubbing(
        data_dir.state_path(),
        store.clone(),
        log.clone(),
        disk.clone(),
        members.clone(),
    ));
    tasks.spawn(stall::withdraw_while_stalled(
        raft.clone(),
        members.clone(),
        disk.clone(),
        log.clone(),
        engine.executing.clone(),
        timeout,
    ));

    // The admin API.
    let probes = Probes {
        raft: raft.clone(),
        describer: describer.clone(),
        peer_clusters,
        barrier: barrier.clone(),
        forwarder: forwarder.clone(),
        disk: disk.clone(),
        health: health.clone(),
    };
    let instruments = Instruments {
        raft: raft.clone(),
        applied,
        clock: clock.clone(),
        log,
        store: store.clone(),
        data_dir: data_dir.clone(),
        full_disks: full_disks.clone(),
        disk: disk.clone(),
        commits,
        elections,
        long_commands: engine.long_commands.clone(),
    };
    let admin = Arc::new(Admin::new(members.clone(), dialer.clone(), probes, instruments));

    // The cluster port.
    let (relay, connected_clients) =
        (Arc::new(Relay::new(raft.clone(), dialer.clone())), Gauge::default());
    let peer_service = PeerService {
        raft: raft.clone(),
        engine: engine.clone(),
        report: FollowerReport { clock, full_disks, clients: connected_clients.clone() },
        snapshots: SnapshotReceiver::new(
            data_dir.clone(),
            store.clone(),
            members.clone(),
            health.clone(),
        ),
        relay: relay.clone(),
        disk,
        pool: pool.clone(),
        health,
    };
    let admin_service = AdminService { admin: admin.clone(), members: members.clone() };
    tasks.spawn(listener::serve(port, dialer, id, peer_service, admin_service));

    Ok(super::Inner {
        forwarder,
        reservations,
        reader,
        barrier,
        pubsub,
        tracking,
        relay,
        admin,
        engine,
        pool,
        connected_clients,
        tasks,
        raft,
        members,
        describer,
        data_dir,
        store,
    })
}

async fn listen(config: &Config) -> Result<TcpListener, Error> {
    let failed = Error::while_trying(format!("listen for other nodes on {}", config.listen));
    TcpListener::bind(&config.listen).await.map_err(failed)
}

/// Passes what the engine applies on to the parts that wait for it.
struct EngineObserver {
    forwarder: Arc<Forwarder>,
    watchers: Arc<Watchers>,
    fanout: Arc<Fanout>,
    tracking: Arc<Tracking>,
    data_dir: Arc<DataDir>,
    dialer: Arc<Dialer>,
}

impl Observer for EngineObserver {
    fn upgrading(&self, format: Format) -> Result<(), Error> {
        upgrade::record(&self.data_dir, &self.dialer, format)
    }

    fn applied(&self, applied: Applied, progress: &Progress) {
        self.fanout.deliver(applied.messages, progress.messages);
        let answer = || self.forwarder.applied(applied.own_runs);
        self.tracking.applied(&applied.touched, Position::of(progress), answer);
        self.watchers.wake(&applied.touched);
    }

    fn loaded(&self, progress: &Progress) {
        self.watchers.wake_all();
        self.tracking.skip_to(Position::of(progress));
        self.fanout.skip_to(progress.messages);
    }
}
