// Package state has the format in which workloads are saved, and the interface of the places that keep them.
package state

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

const (
	format = "inferscale"
	// Version is that of the format which this release writes.
	Version = 2
	// MaxEntryBytes is several times what a busy model server takes.
	MaxEntryBytes = 32 << 10
	// maxPlainBytes limits an entry once it is decompressed.
	maxPlainBytes = 16 * MaxEntryBytes
	// Groups is how many parts the workloads are divided into. Each takes one write.
	Groups = 256
)

// Why an entry cannot be used. Each completes "the saved state ...".
var (
	ErrDamaged  = errors.New("is damaged")
	ErrTooLarge = fmt.Errorf("is larger than %d KiB", MaxEntryBytes>>10)
	ErrNewer    = errors.New("is from a newer release of inferscale")
)

// Entries holds encoded workloads by their Key.
type Entries map[string][]byte

// Store keeps entries. A write that is cut short must leave each entry as it was, or as it was to be.
type Store interface {
	Load(ctx context.Context) (Entries, error)
	// Save writes entries of one group, and deletes those that are nil. It leaves the group's others alone.
	Save(ctx context.Context, group string, entries Entries) error
}

// Key names a workload's entry. It is fit for a file's name.
func Key(namespace, name string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q/%q", namespace, name))
	return hex.EncodeToString(sum[:keyBytes])
}

const keyBytes = 16

// IsKey tells an entry from whatever else a store holds.
func IsKey(text string) bool {
	decoded, err := hex.DecodeString(text)
	return err == nil && len(decoded) == keyBytes
}

// Group names one of the Groups. The keys in it start with that name.
func Group(number int) string { return fmt.Sprintf("%02x", number) }

// compressors are reused, since each takes a megabyte.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Encode fails only with ErrTooLarge, or for a name that is not UTF-8.
func Encode(workload *statev1.Workload, now time.Time) ([]byte, error) {
	plain, err := proto.Marshal(workload)
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	compressor, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&compressed)
	_, _ = compressor.Write(plain) // A buffer takes every write.
	_ = compressor.Close()

	data, err := proto.Marshal(&statev1.Entry{
		Format: format, Version: Version, SaveDate: now.UnixNano(), Workload: compressed.Bytes(),
	})
	if len(data) > MaxEntryBytes || len(plain) > maxPlainBytes {
		return nil, ErrTooLarge
	}
	return data, err
}

// Decode fails with one of this package's errors. The checksum of gzip finds a changed byte.
func Decode(data []byte) (*statev1.Workload, error) {
	entry, err := Open(data)
	if err != nil {
		return nil, err
	}
	decompressor, err := gzip.NewReader(bytes.NewReader(entry.GetWorkload()))
	if err != nil {
		return nil, ErrDamaged
	}
	plain, err := io.ReadAll(io.LimitReader(decompressor, maxPlainBytes+1))
	if len(plain) > maxPlainBytes {
		return nil, ErrTooLarge
	}
	workload := new(statev1.Workload)
	if err != nil || proto.Unmarshal(plain, workload) != nil {
		return nil, ErrDamaged
	}
	return workload, nil
}

// Open is Decode for the outside of an entry alone.
func Open(data []byte) (*statev1.Entry, error) {
	entry := new(statev1.Entry)
	// This fills in the first fields even if the rest is cut off, or means something else in a later version.
	err := proto.Unmarshal(data, entry)
	switch {
	case entry.GetFormat() == format && entry.GetVersion() > Version:
		return nil, ErrNewer
	case len(data) > MaxEntryBytes:
		return nil, ErrTooLarge
	case err != nil || entry.GetFormat() != format || entry.GetVersion() == 0:
		return nil, ErrDamaged
	}
	return entry, nil
}
