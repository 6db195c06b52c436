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
func (d Directory) Load(ctx context.Context) (Entries, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	entries := make(Entries)
	for _, file := range files {
		if key, isState := strings.CutSuffix(file.Name(), suffix); isState && IsKey(key) && ctx.Err() == nil {
			entries[key] = d.read(key)
		}
	}
	return entries, ctx.Err()
}

// read returns enough of a large file to tell that it is too large. One that cannot be read comes out as damaged.
func (d Directory) read(key string) []byte {
	file, err := os.Open(d.path(key))
	if err != nil {
		return []byte{}
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, MaxEntryBytes+1))
	return data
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
