//! Serves the admin API, and lets new nodes join.

use std::sync::Arc;

use commands::acl::Rights;
use commands::queues::Order;
use prost::Message;
use tonic::{Request, Response};

use super::Reply;
use crate::admin::Admin;
use crate::admin::backup::source::Parts;
use crate::admin::queues::QueueQuery;
use crate::membership::{Members, changes};
use crate::proto::{
    self, Description, Empty, JoinReply, JoinRequest, MemberRequest, QueuesReply, QueuesRequest,
    admin_server,
};
use crate::transport::refusal;

pub(crate) struct AdminService {
    pub(crate) admin: Arc<Admin>,
    pub(crate) members: Arc<Members>,
}

#[tonic::async_trait]
impl admin_server::Admin for AdminService {
    type BackupStream = Parts;

    async fn describe(&self, _: Request<Empty>) -> Reply<Description> {
        Ok(Response::new(self.admin.describe()))
    }

    async fn queues(&self, request: Request<QueuesRequest>) -> Reply<QueuesReply> {
        let QueuesRequest { limit, pattern, order } = request.into_inner();
        let query = QueueQuery {
            pattern: pattern.map_or(b"*".into(), Vec::from),
            order: Order::parse(order.as_bytes()).unwrap_or_default(),
            limit: limit as usize,
        };
        self.admin.read_barrier().await.map_err(refusal)?;
        let queues = self.admin.queues().query(query, Rights::All).await;
        Ok(Response::new(QueuesReply { queues: queues.map_err(refusal)?.encode_to_vec().into() }))
    }

    async fn shard(&self, request: Request<proto::Relayed>) -> Reply<proto::Relayed> {
        let answer = self.admin.answer_shard(request.into_inner().content).await;
        let content =
            answer.map_err(refusal)?.ok_or_else(|| tonic::Status::unimplemented("no shard"))?;
        Ok(Response::new(proto::Relayed { content }))
    }

    async fn backup(&self, _: Request<Empty>) -> Reply<Parts> {
        Ok(Response::new(self.admin.backup().await.map_err(refusal)?))
    }

    async fn join(&self, request: Request<JoinRequest>) -> Reply<JoinReply> {
        let member = changes::join(&self.members, request.into_inner()).await;
        Ok(Response::new(JoinReply { member: member.map_err(refusal)? }))
    }

    async fn remove_member(&self, request: Request<MemberRequest>) -> Reply<Empty> {
        self.admin.remove_member(&request.into_inner().member).await.map_err(refusal)?;
        Ok(Response::new(Empty {}))
    }

    async fn transfer_leader(&self, request: Request<MemberRequest>) -> Reply<proto::Member> {
        let name = request.into_inner().member;
        let name = Some(name.as_str()).filter(|name| !name.is_empty());
        Ok(Response::new(self.admin.transfer_leader(name).await.map_err(refusal)?))
    }
}
