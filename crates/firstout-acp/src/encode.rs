//! Builds lines for [`crate::write_frame`]. Ids and payloads may be typed values or raw JSON.

use serde::Serialize;

#[derive(Serialize)]
struct Versioned<T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
struct Call<'a, I, P> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<I>,
    method: &'a str,
    params: P,
}

#[derive(Serialize)]
struct Success<I, R> {
    id: I,
    result: R,
}

#[derive(Serialize)]
struct Refusal<I> {
    id: I,
    error: serde_json::Value,
}

pub fn request(id: impl Serialize, method: &str, params: impl Serialize) -> Vec<u8> {
    line(Call { id: Some(id), method, params })
}

pub fn notification(method: &str, params: impl Serialize) -> Vec<u8> {
    line(Call { id: None::<()>, method, params })
}

pub fn result(id: impl Serialize, result: impl Serialize) -> Vec<u8> {
    line(Success { id, result })
}

pub fn error(id: impl Serialize, code: i64, message: &str) -> Vec<u8> {
    line(Refusal { id, error: serde_json::json!({ "code": code, "message": message }) })
}

fn line(fields: impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(&Versioned { jsonrpc: "2.0", fields }).expect("payloads have string keys");
    // Raw JSON may be pretty-printed. A line break inside it is always white space, never part of a string.
    for byte in line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')) {
        *byte = b' ';
    }
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn raw_json_stays_on_one_line() {
        let params = RawValue::from_string("{\r\n\"a\": \"x\\ny\"\n}".into()).unwrap();
        assert_eq!(
            String::from_utf8(request(7, "m", &params)).unwrap(),
            "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"m\",\"params\":{  \"a\": \"x\\ny\" }}\n"
        );
    }

    #[test]
    fn an_id_returns_with_its_type() {
        let id = RawValue::from_string(r#""1""#.into()).unwrap();
        assert_eq!(result(&id, ()), b"{\"jsonrpc\":\"2.0\",\"id\":\"1\",\"result\":null}\n");
    }
}
