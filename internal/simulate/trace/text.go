package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// openText undoes compression and UTF-16, and ends every line with a line feed.
func openText(input io.Reader, maxBytes int) (*bufio.Reader, error) {
	raw := bufio.NewReader(input)
	input = raw
	// A read that fails here fails again below, where it is reported.
	magic, _ := raw.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
		input = unzipped
	case slices.Contains([]string{"PK\x03\x04", "PAR1", "\x28\xb5\x2f\xfd"}, string(magic)):
		return nil, errors.New("this is a workbook, Parquet file or archive: " +
			"export it as CSV or JSON Lines, gzipped or not")
	}
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	return bufio.NewReader(&lineReader{input: decoded, maxBytes: maxBytes}), nil
}

// lineReader turns CR and CRLF into LF, and enforces the limits on size.
type lineReader struct {
	input    io.Reader
	maxBytes int

	totalBytes, endedLines, lineBytes int
	afterCR                           bool
}

func (l *lineReader) Read(buffer []byte) (int, error) {
	n, err := l.input.Read(buffer)
	l.totalBytes += n
	if l.totalBytes > l.maxBytes {
		return 0, fmt.Errorf("the trace is over the limit of %d MiB uncompressed: "+
			"drop other columns, or replay a part", l.maxBytes>>20)
	}
	kept := 0
	for _, b := range buffer[:n] {
		endsCRLF := l.afterCR && b == '\n'
		l.afterCR = b == '\r'
		if endsCRLF {
			continue
		}
		l.lineBytes++
		if b == '\r' || b == '\n' {
			b = '\n'
			l.endedLines++
			l.lineBytes = 0
		}
		if l.lineBytes > maxLineBytes {
			return 0, lineError(l.endedLines+1,
				"longer than the limit of %d MiB: put one request on each line", maxLineBytes>>20)
		}
		buffer[kept] = b
		kept++
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return 0, fmt.Errorf("the gzip data is damaged or cut short: %w", err)
	}
	return kept, err
}
