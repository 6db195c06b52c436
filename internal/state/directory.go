package state

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

const suffix = ".state"

// Directory is a Store with a file for each workload.
type Directory string

// Load makes the directory if there is none.
func (d Directory) Load(context.Context) (Entries, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	entries := make(Entries)
	for _, file := range files {
		key, isState := strings.CutSuffix(file.Name(), suffix)
		if !isState || !IsKey(key) || !file.Type().IsRegular() {
			continue
		}
		if entries[key], err = d.read(key); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// read returns enough of a large file to tell that it is too large.
func (d Directory) read(key string) ([]byte, error) {
	file, err := os.Open(d.path(key))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxEntryBytes+1))
}

// Save replaces each file by renaming a whole new one over it.
func (d Directory) Save(ctx context.Context, _ string, entries Entries) error {
	failure := os.MkdirAll(string(d), 0o700)
	for key, data := range entries {
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case data != nil:
			err = renameio.WriteFile(d.path(key), data, 0o600, renameio.WithTempDir(string(d)))
		default:
			if err = os.Remove(d.path(key)); errors.Is(err, fs.ErrNotExist) {
				continue
			}
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

func (d Directory) path(key string) string { return filepath.Join(string(d), key+suffix) }
