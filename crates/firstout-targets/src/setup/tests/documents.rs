use serde_json::json;

use super::*;

fn edited(name: &str, text: &str, edit: impl FnOnce(&mut Document) -> Result<(), SetupError>) -> String {
    let mut document = Document::parse(Path::new(name), text).unwrap();
    edit(&mut document).unwrap();
    document.text().into()
}

#[test]
fn a_new_key_follows_the_layout_of_its_neighbour() {
    let add = |name, text| edited(name, text, |it| it.set(&["a", "new"], &json!(1)));
    assert_eq!(add("s.json", "{\"a\": {\r\n\t\"b\": 0,\r\n}}"), "{\"a\": {\r\n\t\"b\": 0,\r\n\t\"new\": 1,\r\n}}");
    assert_eq!(add("s.json", "{\"a\": {\n  \"b\": 0 // why\n}}"), "{\"a\": {\n  \"b\": 0, \"new\": 1 // why\n}}");
    assert_eq!(add("s.json", "// nothing yet"), "// nothing yet\n{\"a\": {\"new\":1}}\n");
    assert_eq!(add("s.toml", "[a]\n  b = 0 # why\n\n[c]\n"), "[a]\n  b = 0 # why\n  new = 1\n\n[c]\n");
    assert_eq!(add("s.toml", "a.b = 0\nc = 0\n"), "a.b = 0\na.new = 1\nc = 0\n");
    assert_eq!(add("s.toml", "a.b.c = 0\n"), "a.new = 1\na.b.c = 0\n");
    assert_eq!(add("s.toml", "[a.b]\n"), "[a.b]\n\n[a]\nnew = 1\n");
    assert_eq!(add("s.toml", "[a]\n"), "[a]\nnew = 1\n");
    assert_eq!(add("s.toml", "\u{FEFF}[c]\n"), "\u{FEFF}a = { new = 1 }\n[c]\n");
}

#[test]
fn removing_takes_the_entry_and_one_comma_and_no_comment() {
    let remove = |name, text| edited(name, text, |it| it.remove(&["a"]));
    assert_eq!(remove("s.json", "{\"z\": 0 /* , */, // ,\n \"a\": 1}"), "{\"z\": 0 /* , */ // ,\n }");
    assert_eq!(remove("s.json", r#"{"a": 1, "z": 0, "a": 2}"#), r#"{"z": 0}"#);
    assert_eq!(remove("s.json", r#"{"a": 1,}"#), "{}");
    assert_eq!(remove("s.toml", "z = 0\n[a]\nb = [\n1]\n# kept\n[y]\n[[a.c]]\nd = 1\n"), "z = 0\n# kept\n[y]\n");
    let second = edited("s.toml", "[[a]]\nb = 0\n[[a]]\nb = 1\n[[a]]\nb = 2\n", |it| it.remove(&["a", "1"]));
    assert_eq!(second, "[[a]]\nb = 0\n[[a]]\nb = 2\n");
}

#[test]
fn merging_keeps_what_it_does_not_name() {
    let over = json!({ "model": "ours", "a": { "b": { "c d": true } }, "e": 1 });
    let merged = edited("s.toml", "model = 'theirs' # why\n[a]\nown = 1\n[e]\nf = 1\n", |it| it.merge(&over));
    assert_eq!(merged, "model = \"ours\" # why\ne = 1\n[a]\nown = 1\nb = { \"c d\" = true }\n");
}

#[test]
fn an_error_names_the_line_and_not_its_text() {
    for (name, text) in [("s.json", "{\n\"key\": sk-secret}"), ("s.toml", "\nkey = sk-secret"), ("s.json", "\n[]")] {
        let error = Document::parse(Path::new(name), text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{name}, line 2: ")) && !error.contains("secret"), "{error}");
    }
    assert!(Document::parse(Path::new("s.json"), &"{\"a\":".repeat(100_000)).is_err());
}
