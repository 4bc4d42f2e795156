//! A runbook as a page of the agent's own, so that it opens with no way to the internet.

use maud::{PreEscaped, html};
use nodenet_runbooks::Runbook;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::document;

/// For the route `runbooks/ID`.
pub fn render(runbook: &Runbook) -> String {
    let mut is_linked = false;
    // Only other runbooks are served here, so a link to the rest of the manual is left as its text.
    let events = Parser::new_ext(runbook.text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
            let other = dest_url.split_once(".md").and_then(|(name, _)| Runbook::named(name));
            is_linked = other.is_some();
            Some(Event::Start(Tag::Link { link_type, dest_url: other?.id.into(), title, id }))
        }
        Event::End(TagEnd::Link) => is_linked.then_some(event),
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        other => Some(other),
    });
    let mut body = String::new();
    pulldown_cmark::html::push_html(&mut body, events);
    let body = html! {
        p { a href="../" { "← Back to the report" } }
        main { section.runbook { (PreEscaped(body)) } }
    };
    document(runbook.id, html! {}, body)
}

#[cfg(test)]
mod tests {
    use nodenet_runbooks::RUNBOOKS;

    use super::*;

    #[test]
    fn every_link_leads_to_a_page_of_the_agent() {
        let pages: String = RUNBOOKS.iter().map(render).collect();
        let links: Vec<_> = pages.split("<a href=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(links.contains(&"pool-leaked") && links.len() == pages.matches("</a>").count());
        assert!(links.iter().all(|link| *link == "../" || Runbook::named(link).is_some()), "{links:?}");
    }
}
