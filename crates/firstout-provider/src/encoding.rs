//! Undoes the compression of a request's body.

use std::io::Read;

use bytes::Bytes;

use crate::Fault;

/// `encoding` is the value of `Content-Encoding`. The limit holds for what comes out.
pub(crate) fn decode(body: Bytes, encoding: &str, limit: usize) -> Result<Bytes, Fault> {
    let decoder: Box<dyn Read> = match encoding.trim().to_ascii_lowercase().as_str() {
        "" | "identity" => return Ok(body),
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(&body[..])),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(&body[..])),
        "br" => Box::new(brotli_decompressor::Decompressor::new(&body[..], 16 << 10)),
        "zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(&body[..]).map_err(|_| Fault::Damaged)?),
        _ => return Err(Fault::UnknownEncoding),
    };
    let mut plain = Vec::new();
    if decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(|_| Fault::Damaged)? > limit {
        return Err(Fault::TooLarge(limit));
    }
    Ok(plain.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 100 letters a, as the reference libraries compress them.
    const COMPRESSED: [(&str, &str); 4] = [
        ("gzip", "1f8b08000000000000034b4ca43d0000647a70af64000000"),
        ("deflate", "789c4b4ca43d00007a4725e5"),
        ("br", "1b6300f825c202b140a003"),
        ("zstd", "28b52ffd206445000010616101003f012c"),
    ];

    #[test]
    fn each_encoding_is_read_up_to_the_limit() {
        for (encoding, compressed) in COMPRESSED {
            let body = Bytes::from(hex::decode(compressed).unwrap());
            assert_eq!(decode(body.clone(), encoding, 100).unwrap(), "a".repeat(100), "{encoding}");
            assert!(matches!(decode(body.clone(), encoding, 99), Err(Fault::TooLarge(99))));
            assert!(decode(body.slice(..6), encoding, 100).is_err(), "{encoding}");
        }
        assert!(matches!(decode(Bytes::new(), "compress", 100), Err(Fault::UnknownEncoding)));
    }
}
