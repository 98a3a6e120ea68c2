//! Large web pages of several shapes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use lathe_testkit::{Reply, Scratch};
use serde_json::json;

use crate::editor::{Editor, described};

fn serve(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            write!(socket, "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n{page}").ok();
        }
    });
    url
}

pub fn large_pages() {
    let prose = "<p>Some <b>bold</b> words and <a href=/next>a link</a>, in a sentence of usual length.</p>";
    let shapes = [
        ("ordinary", "", format!("<h2>Part</h2>{prose}<ul><li>one<li>two</ul>"), "Some **bold** words"),
        ("deeply nested", "", "<div>".repeat(300) + prose + &"</div>".repeat(300), "Some bold words"),
        (
            "one table",
            "<table><tr><th>a<th>b",
            "<tr><td>a name</td><td>12345</td></tr>".to_owned(),
            "| a name |",
        ),
    ];
    for (shape, start, repeated, expected) in shapes {
        for kilobytes in [500, 5_000] {
            let url = serve(start.to_owned() + &repeated.repeat(kilobytes * 1000 / repeated.len()));
            let (scratch, fetch) = (Scratch::new(), Reply::call("WebFetch", json!({ "url": url })));
            let mut editor = Editor::open(&scratch, &["--allow", "WebFetch(domain:127.0.0.1)"]);
            let turn = editor.turn([fetch.clone()]);
            assert!(editor.last_result().contains(expected));
            let stopping = described(editor.cancelled([fetch], turn.took / 2));
            println!("{kilobytes} KB, {shape}: {turn}; {stopping}");
        }
    }
}
