//! Conversations with clients that share no code with the agent.

use std::process::{Command, Stdio};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, CloseSessionRequest, ContentBlock, ContentChunk, InitializeRequest, NewSessionRequest,
    PromptRequest, SessionNotification, SessionUpdate, StopReason, ToolCallStatus, ToolKind,
};
use agent_client_protocol::{Agent, ByteStreams, Client, on_receive_notification};
use testkit::{real, wait_until};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::client::{Tree, command, history, model};

const READ: &str = r#"call read_file {"path":"notes.txt"}"#;

fn summary(update: SessionUpdate) -> String {
    match update {
        SessionUpdate::ToolCall(call) if call.kind == ToolKind::Read => call.title,
        SessionUpdate::ToolCallUpdate(update) if update.fields.status == Some(ToolCallStatus::Completed) => {
            "done".into()
        }
        SessionUpdate::AgentThoughtChunk(_) => "thought".into(),
        SessionUpdate::AgentMessageChunk(ContentChunk { content: ContentBlock::Text(block), .. }) => block.text,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_official_rust_sdk_holds_a_conversation() {
    let (model, tree) = (model(), Tree::new(&[("work/notes.txt", "remember")]));
    let mut agent = tokio::process::Command::from(command(&model.base_url()));
    let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let transport = ByteStreams::new(agent.stdin.take().unwrap().compat_write(), agent.stdout.take().unwrap().compat());
    let (seen, mut updates) = tokio::sync::mpsc::unbounded_channel();
    let observe = async move |notification: SessionNotification, _| {
        seen.send(summary(notification.update)).unwrap();
        Ok(())
    };
    let converse = async |agent: ConnectionTo<Agent>| {
        let hello = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        assert!(hello.agent_capabilities.session_capabilities.close.is_some());
        let session = agent.send_request(NewSessionRequest::new(tree.path("work"))).block_task().await?.session_id;
        let prompt = |text: &str| agent.send_request(PromptRequest::new(session.clone(), vec![text.into()]));

        assert_eq!(prompt(READ).block_task().await?.stop_reason, StopReason::EndTurn);
        let stalled = prompt("stall");
        for expected in ["Read notes.txt", "done", "thought", "heard: ", "1\tremember\n", "so far"] {
            assert_eq!(updates.recv().await.unwrap(), expected);
        }
        agent.send_notification(CancelNotification::new(session.clone()))?;
        assert_eq!(stalled.block_task().await?.stop_reason, StopReason::Cancelled);
        assert_eq!(prompt("bye").block_task().await?.stop_reason, StopReason::EndTurn);
        agent.send_request(CloseSessionRequest::new(session)).block_task().await
    };
    let client = Client.v1().on_receive_notification(observe, on_receive_notification!());
    client.connect_with(transport, converse).await.unwrap();
    assert_eq!(history(&model).len(), 7);
}

#[test]
#[ignore = "needs scripts/install-agents"]
fn acpx_holds_a_conversation() {
    let (model, tree) = (model(), Tree::new(&[("work/notes.txt", "remember")]));
    let acpx = |arguments: &[&str]| {
        let mut acpx = Command::new(real::client("acpx"));
        acpx.env_clear().env("PATH", real::path()).env("HOME", tree.path("")).env("TMPDIR", tree.path(""));
        acpx.env("OPENAI_BASE_URL", model.base_url()).current_dir(tree.path("work")).stdin(Stdio::null());
        acpx.args(["--ttl", "60", "--agent", concat!("'", env!("CARGO_BIN_EXE_firstout"), "' agent")]);
        let output = acpx.args(arguments).output().unwrap();
        String::from_utf8(output.stdout).unwrap() + &String::from_utf8(output.stderr).unwrap()
    };
    acpx(&["sessions", "new"]);
    let read = acpx(&["prompt", READ]);
    let cancelled = std::thread::scope(|scope| {
        let stalled = scope.spawn(|| acpx(&["prompt", "stall"]));
        wait_until("the stalled request", || model.requests().len() == 3 || stalled.is_finished());
        acpx(&["cancel"]);
        stalled.join().unwrap()
    });
    let last = acpx(&["prompt", "bye"]);
    acpx(&["sessions", "close"]);

    assert!(read.contains("Read notes.txt (completed)") && read.contains("heard: 1\tremember"), "{read}");
    assert!(cancelled.contains("so far") && cancelled.contains("[done] cancelled"), "{cancelled}");
    assert!(last.contains("heard: bye"), "{last}");
    assert_eq!(history(&model).len(), 7);
}
