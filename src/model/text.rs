/// Shortens free text from the cluster to a length that suits a report and an Event.
pub fn clip(text: &str) -> String {
    const MAX_BYTES: usize = 600;
    if text.len() <= MAX_BYTES {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)])
    }
}
