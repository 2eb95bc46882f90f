//! A picture that comes with a request reaches the model, through each CLI that takes one.
//!
//! `forge::files` has Claude Code and Codex.

use super::{custom::documented, *};

fn with_picture(text: &str) -> Message {
    let picture = json!({"raw": PICTURES[0], "filename": "my shot (1).png", "mediaType": "image/png"});
    Message::new("").with("parts", json!([{"text": text}, picture]))
}

/// The pictures in the model's last request.
async fn shown(model: &Model, config: &str, agent: &str, request: &str) -> Vec<String> {
    let gateway = Gateway::start(config).await;
    gateway.agent(agent).send(with_picture(request)).await.answer();
    model.last_request_with(request.get(..8).unwrap()).pictures()
}

for_each_cli!(a_picture_goes_with_the_prompt: copilot grok opencode);

async fn a_picture_goes_with_the_prompt(cli: &str) {
    let model = Model::start().await;
    assert_eq!(shown(&model, &real(&model, cli), cli, "SAY seen").await, [PICTURES[0]]);
}

/// It sends a JPEG of its own making, and only to a model that it knows to take one.
#[tokio::test]
async fn qwen_gets_a_picture_with_its_prompt_and_over_acp() {
    let model = Model::start().await;
    let config = real(&model, "qwen") + "model = \"qwen3-vl-plus\"\n";
    assert_eq!(shown(&model, &config, "qwen", "SAY seen").await.len(), 1);
    let config = documented("ACP", "qwen", &model).replace("gpt-4.1", "qwen3-vl-plus");
    assert_eq!(shown(&model, &config, "mine", "SAY over ACP").await.len(), 1);
}

#[tokio::test]
async fn gemini_can_open_a_picture_with_its_own_tool() {
    let model = Model::start().await;
    let request = r#"CALL read_file {"file_path": "/input/my shot (1).png"}"#;
    assert_eq!(shown(&model, &real(&model, "gemini"), "gemini", request).await, [PICTURES[0]]);
}

#[tokio::test]
async fn a_model_that_reads_only_text_can_be_spared_them() {
    let model = Model::start().await;
    let config = real(&model, "codex") + "pictures = false\n";
    assert_eq!(shown(&model, &config, "codex", "SAY seen").await, [""; 0]);
}
