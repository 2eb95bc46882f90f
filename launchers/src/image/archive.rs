//! Reads a layer's bytes, whether gzip, zstd or plain, and no more of them than is allowed.

use std::{
    cell::Cell,
    io::{self, BufRead, Read},
};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};
use tokio_util::sync::CancellationToken;

/// Goes by the first bytes, because media types are often wrong.
pub(super) fn decompress<'a>(mut bytes: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match bytes.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Zstd { bytes, frame: FrameDecoder::new() })
        }
        _ => Box::new(bytes),
    })
}

/// ruzstd's own reader stops after one frame, and a layer may have one for each file.
struct Zstd<R> {
    bytes: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.bytes, one).map_err(io::Error::other)?;
                continue;
            }
            if self.bytes.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match self.frame.reset(&mut self.bytes) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(&mut self.bytes.by_ref().take(length.into()), &mut io::sink())?;
                }
                started => started.map_err(io::Error::other)?,
            }
        }
        self.frame.read(out)
    }
}

/// Fails when its allowance is used up. The tar reader keeps a header in memory, however long it is.
pub(super) struct Limited<'a, R> {
    pub(super) bytes: R,
    pub(super) allowance: &'a Cell<u64>,
    pub(super) stop: &'a CancellationToken,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the pull was stopped"));
        }
        let size = self.bytes.read(out)?;
        let left = self.allowance.get().checked_sub(size as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is over 1 MiB"))?);
        Ok(size)
    }
}
