//! Turns the blocks of a prompt into the text of one user message.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResource, EmbeddedResourceResource};

pub(crate) fn text_of(blocks: Vec<ContentBlock>) -> Result<String, &'static str> {
    let parts = blocks.into_iter().map(|block| match block {
        ContentBlock::Text(block) => Ok(block.text),
        ContentBlock::ResourceLink(link) => Ok(format!("[{}]({})", link.name, link.uri)),
        ContentBlock::Resource(EmbeddedResource {
            resource: EmbeddedResourceResource::TextResourceContents(file),
            ..
        }) => Ok(format!("Contents of {}:\n{}", file.uri, file.text)),
        _ => Err("This agent reads text, links and embedded text files; no images, audio or binary files."),
    });
    let text = parts.collect::<Result<Vec<_>, _>>()?.join("\n");
    if text.trim().is_empty() { Err("The prompt is empty.") } else { Ok(text) }
}
