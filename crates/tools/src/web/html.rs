//! HTML as Markdown, without the menus, scripts and pictures around what a page says.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, parse_document};
use markup5ever_rcdom::{Handle, Node, NodeData, RcDom};
use reqwest::Url;

use crate::ToolError;

/// The parser takes longer for each tag the deeper it is.
const MOST_DEPTH: usize = 2_000;
/// The converter recurses, so what lies deeper is given to it as plain text.
const MOST_FORMATTED_DEPTH: usize = 100;
const LONGEST_PARSE: Duration = Duration::from_secs(10);
const PIECE_BYTES: usize = 4096;

const NOT_CONTENT: &[&str] = &[
    "head", "script", "style", "noscript", "template", "svg", "canvas", "iframe", "object", "nav", "footer",
    "button", "select", "dialog",
];
const NOT_CONTENT_ROLES: &[&str] = &["navigation", "banner", "contentinfo", "search"];

pub fn to_markdown(html: &str, url: &Url) -> Result<String, ToolError> {
    let document = parse(html)?;
    let first = |name| descendants(&document).find(|node| tag(node) == Some(name));
    let title = first("title").map(|title| plain_text(&title)).unwrap_or_default();
    let base = first("base").and_then(|base| url.join(&attribute(&base, "href")?).ok());
    tidy(&document, base.as_ref().unwrap_or(url), 0, false);

    let is_main =
        |node: &Handle| tag(node) == Some("main") || attribute(node, "role").as_deref() == Some("main");
    let main = descendants(&document).find(is_main).filter(|main| !plain_text(main).is_empty());
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let body =
        HtmlToMarkdown::builder().options(options).build().convert(main.as_ref().unwrap_or(&document))?;
    Ok(if title.is_empty() || body.trim().is_empty() { body } else { format!("Title: {title}\n\n{body}") })
}

fn parse(mut html: &str) -> Result<Handle, ToolError> {
    let dom = RcDom::default();
    let (document, started) = (dom.document.clone(), Instant::now());
    let mut parser = parse_document(dom, ParseOpts::default());
    while !html.is_empty() {
        let (piece, rest) = html.split_at(html.floor_char_boundary(PIECE_BYTES));
        parser.process(piece.into());
        html = rest;
        let open =
            std::iter::successors(Some(document.clone()), |node| node.children.borrow().last().cloned());
        if open.count() > MOST_DEPTH || started.elapsed() > LONGEST_PARSE {
            return Err(ToolError("The page's HTML is too deeply nested to be read.".to_owned()));
        }
    }
    Ok(parser.finish().document)
}

fn tidy(node: &Handle, base: &Url, depth: usize, is_in_code: bool) {
    if depth == MOST_FORMATTED_DEPTH {
        let text = NodeData::Text { contents: RefCell::new(plain_text(node).into()) };
        node.children.replace(vec![Node::new(text)]);
        return;
    }
    node.children.borrow_mut().retain(is_content);
    let is_in_code = is_in_code || tag(node) == Some("pre");
    if let NodeData::Element { attrs, .. } = &node.data {
        attrs.borrow_mut().retain_mut(|attribute| match &*attribute.name.local {
            "href" | "src" => {
                let target = base.join(&attribute.value).ok().filter(|url| url.scheme().starts_with("http"));
                let target = target.filter(|_| !is_in_code && !attribute.value.starts_with('#'));
                target.map(|url| attribute.value = url.as_str().into()).is_some()
            }
            name => name != "title",
        });
    }
    for child in node.children.borrow().iter() {
        tidy(child, base, depth + 1, is_in_code);
    }
}

fn is_content(node: &Handle) -> bool {
    let Some(tag) = tag(node) else { return true };
    let is_decoration = match tag {
        "img" => attribute(node, "alt").is_none_or(|alt| alt.trim().is_empty()),
        "a" => node.children.borrow().is_empty(),
        _ => false,
    };
    !NOT_CONTENT.contains(&tag)
        && !is_decoration
        && !attribute(node, "role").is_some_and(|role| NOT_CONTENT_ROLES.contains(&role.as_str()))
}

fn tag(node: &Handle) -> Option<&str> {
    match &node.data {
        NodeData::Element { name, .. } => Some(&name.local),
        _ => None,
    }
}

fn attribute(node: &Handle, name: &str) -> Option<String> {
    let NodeData::Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|found| &*found.name.local == name).map(|found| found.value.to_string())
}

/// `root` and all below it that `keep` does not cut off, in reading order.
fn walk(root: &Handle, keep: fn(&Handle) -> bool) -> impl Iterator<Item = Handle> + use<> {
    let mut waiting = vec![root.clone()];
    std::iter::from_fn(move || {
        let node = waiting.pop()?;
        waiting.extend(node.children.borrow().iter().rev().filter(|child| keep(child)).cloned());
        Some(node)
    })
}

fn descendants(root: &Handle) -> impl Iterator<Item = Handle> + use<> {
    walk(root, |node| tag(node).is_some_and(|tag| tag != "svg"))
}

fn plain_text(root: &Handle) -> String {
    let mut text = String::new();
    for node in walk(root, is_content) {
        if let NodeData::Text { contents } = &node.data {
            text.extend(contents.borrow().split_whitespace().flat_map(|word| [word, " "]));
        }
    }
    text.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn markdown(html: &str) -> Result<String, ToolError> {
        to_markdown(html, &"https://site.example/guide/start.html".parse().unwrap())
    }

    #[test]
    fn keeps_what_the_page_says_and_makes_its_links_whole() {
        let page = "<title> The\nguide </title><style>p{}</style><header>Site</header><main><nav>Menu</nav>\
            <h1><a href='#top'>Start</a></h1><script>track()</script><p>See <a href='../api' title=x>the API</a>.\
            <img src='data:image/png;base64,AAAA'></p><a href=/run></a><pre>let <a href=/a>a</a> = 1 &lt; 2;\n  b</pre><ul><li>one</ul></main>";
        assert_eq!(
            markdown(page).unwrap(),
            "Title: The guide\n\n# Start\n\nSee [the API](https://site.example/api).\n\n\
             ```\nlet a = 1 < 2;\n  b\n```\n\n- one"
        );
    }

    #[test]
    fn unclosed_tags_lose_no_text_and_endless_ones_are_refused() {
        for tag in ["<div>", "<blockquote>", "<ul><li>", "<table><tr><td>"] {
            assert!(markdown(&format!("{}deep", tag.repeat(400))).unwrap().contains("deep"), "{tag}");
        }
        assert!(markdown(&"<div>".repeat(1_000_000)).unwrap_err().0.contains("nested"));
    }
}
