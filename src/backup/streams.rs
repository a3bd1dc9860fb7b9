//! Reading a compressed file to its end. It may be several streams in a row, and tape tools pad it with zeros.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::sniff::Compression;

/// That of `zstd --long=31`, the most that zstd writes. So much of what was unpacked last is kept in memory.
const MAX_ZSTD_WINDOW: u64 = 1 << 31;

type Source<'f> = BufReader<&'f File>;

pub(super) fn decompress(compression: Compression, file: &File) -> Box<dyn Read + '_> {
    match compression {
        Compression::Gzip => Streams::boxed(file, GzDecoder::new, GzDecoder::into_inner),
        Compression::Zlib => Streams::boxed(file, ZlibDecoder::new, ZlibDecoder::into_inner),
        Compression::Bzip2 => Streams::boxed(file, BzDecoder::new, BzDecoder::into_inner),
        Compression::Zstd => Streams::boxed(file, ZstdFrame::new, |frame| frame.source),
    }
}

struct Streams<'f, D> {
    /// `None` at the end.
    stream: Option<D>,
    start: fn(Source<'f>) -> D,
    finish: fn(D) -> Source<'f>,
}

impl<'f, D: Read + 'f> Streams<'f, D> {
    fn boxed(file: &'f File, start: fn(Source<'f>) -> D, finish: fn(D) -> Source<'f>) -> Box<dyn Read + 'f> {
        Box::new(Self { stream: Some(start(BufReader::new(file))), start, finish })
    }
}

impl<D: Read> Read for Streams<'_, D> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(mut stream) = self.stream.take() {
            let read = stream.read(out);
            if out.is_empty() || !matches!(read, Ok(0)) {
                self.stream = Some(stream);
                return read;
            }
            let mut source = (self.finish)(stream);
            while let zeros @ 1.. = source.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                source.consume(zeros);
            }
            if !source.fill_buf()?.is_empty() {
                self.stream = Some((self.start)(source));
            }
        }
        Ok(0)
    }
}

/// The library's own reader compares no checksum, and fails at a frame that is to be skipped.
struct ZstdFrame<'f> {
    source: Source<'f>,
    frame: Option<FrameDecoder>,
}

impl<'f> ZstdFrame<'f> {
    fn new(source: Source<'f>) -> Self {
        Self { source, frame: None }
    }

    /// `None` if it was one to skip.
    fn read_header(&mut self) -> io::Result<Option<FrameDecoder>> {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(MAX_ZSTD_WINDOW);
        let unsupported = |what| Err(io::Error::new(io::ErrorKind::Unsupported, what));
        match frame.reset(&mut self.source) {
            Ok(()) => Ok(Some(frame)),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length, ..
            })) => {
                let skipped = io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                if skipped < length.into() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(None) }
            }
            Err(FrameDecoderError::DictNotProvided { .. }) => unsupported("it needs a dictionary"),
            Err(FrameDecoderError::WindowSizeTooBig { .. }) => unsupported("its window is over 2 GiB"),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

impl Read for ZstdFrame<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.frame.is_none() {
            self.frame = self.read_header()?;
        }
        let Some(frame) = &mut self.frame else { return Ok(0) };
        while frame.can_collect() == 0 && !frame.is_finished() {
            frame
                .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                .map_err(io::Error::other)?;
        }
        if frame.can_collect() > 0 {
            return frame.read(out);
        }
        match frame.get_checksum_from_data() {
            Some(sum) if Some(sum) != frame.get_calculated_checksum() => {
                Err(io::Error::other("its checksum does not match"))
            }
            _ => Ok(0),
        }
    }
}
