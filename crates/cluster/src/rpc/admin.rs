//! Answers operators, and nodes that want to join.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::refusal;
use crate::member::Member;
use crate::proto::admin_server::Admin;
use crate::proto::{self, Description, Empty, JoinReply, JoinRequest, MemberRequest};
use crate::upkeep::membership;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct AdminService(pub(super) Arc<Member>);

#[tonic::async_trait]
impl Admin for AdminService {
    async fn describe(&self, _: Request<Empty>) -> Reply<Description> {
        Ok(Response::new(self.0.describe()))
    }

    async fn queues(&self, request: Request<proto::QueuesRequest>) -> Reply<proto::QueuesReply> {
        let reply = crate::measure::answer(&self.0, request.into_inner()).await;
        Ok(Response::new(reply.map_err(refusal)?))
    }

    type BackupStream = crate::backup::Parts;

    async fn backup(&self, _: Request<Empty>) -> Reply<Self::BackupStream> {
        Ok(Response::new(crate::backup::send(&self.0).await.map_err(refusal)?))
    }

    async fn join(&self, request: Request<JoinRequest>) -> Reply<JoinReply> {
        let member = membership::join(&self.0, request.into_inner()).await;
        Ok(Response::new(JoinReply { member: member.map_err(refusal)? }))
    }

    async fn remove_member(&self, request: Request<MemberRequest>) -> Reply<Empty> {
        membership::remove(&self.0, &request.into_inner().member).await.map_err(refusal)?;
        Ok(Response::new(Empty {}))
    }

    async fn transfer_leader(&self, request: Request<MemberRequest>) -> Reply<proto::Member> {
        let name = request.into_inner().member;
        let name = Some(name.as_str()).filter(|name| !name.is_empty());
        Ok(Response::new(crate::upkeep::handover::hand_over(&self.0, name).await.map_err(refusal)?))
    }
}
