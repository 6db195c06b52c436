package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 64 << 20

func displayName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

func (c *checker) readPath(path string, stdin io.Reader) {
	if path == "-" {
		c.readStream(displayName(path), stdin)
		return
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		c.readDirectory(path)
		return
	}
	c.readFile(path)
}

// readDirectory follows links to files but not to directories, so it cannot loop.
func (c *checker) readDirectory(directory string) {
	if _, err := os.Stat(filepath.Join(directory, "Chart.yaml")); err == nil {
		c.add(Warning, place{file: directory}, advice{
			"unrendered", "this directory is a Helm chart", "Its templates were not checked.",
			"Render it: helm template " + directory + " | inferscale check -",
		})
		return
	}
	entries, err := os.ReadDir(directory)
	if err != nil {
		c.cannotRead(directory, err)
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(directory, entry.Name())
		switch {
		case strings.HasPrefix(name, "."), name == "node_modules":
		case entry.IsDir():
			c.readDirectory(path)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			c.readFile(path)
		}
	}
}

func (c *checker) readFile(path string) {
	path = filepath.Clean(path)
	if _, seen := c.order[path]; seen || c.full() {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		c.order[path] = len(c.order)
		c.cannotRead(path, err)
		return
	}
	defer file.Close()
	c.readStream(path, file)
}

func (c *checker) readStream(name string, input io.Reader) {
	c.order[name] = len(c.order)
	// PowerShell's > writes UTF-16, and Notepad a byte order mark.
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	switch {
	case err != nil:
		c.cannotRead(name, err)
	case len(data) > maxFileBytes:
		c.add(Error, place{file: name}, advice{
			"too-large", fmt.Sprintf("the input is over the limit of %d MiB", maxFileBytes>>20),
			"It was not checked.", "Split it into smaller files.",
		})
	default:
		c.readDocuments(name, data)
	}
}

func (c *checker) cannotRead(name string, err error) {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	c.add(Error, place{file: name}, advice{
		"unreadable", err.Error(), "It was not checked.", "Name a readable file or directory, or - for standard input.",
	})
}
