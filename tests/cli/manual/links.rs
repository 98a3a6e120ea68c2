//! Links between pages, and to the source.

use std::path::Path;

use super::{Page, ROOT};

/// As GitHub makes them.
fn anchor_of(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn relative_links_lead_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
            let has_anchor = |page: Page| page.headings.iter().any(|heading| anchor_of(heading) == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor(Page::read(target))) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Page::read(Path::new(ROOT).join("README.md"));
    for page in Page::all().iter().filter(|page| page.path != readme.path) {
        let is_linked = readme.links.iter().any(|link| Path::new(ROOT).join(link) == page.path);
        assert!(is_linked, "README.md has no link to {}", page.path.display());
    }
}
