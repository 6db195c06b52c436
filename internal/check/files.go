package check

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/yamldoc"
)

// MaxFileMiB limits each file that is read.
const MaxFileMiB = 64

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
			rule:        "unrendered",
			problem:     "this directory is a Helm chart",
			consequence: "Its templates were not checked.",
			fix:         "Render it: helm template " + directory + " | inferscale check -",
		})
		return
	}
	entries, err := os.ReadDir(directory)
	if err != nil {
		c.cannotRead(directory, err)
	}
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(directory, name)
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
	if _, seen := c.fileOrder[path]; seen {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		c.fileOrder[path] = len(c.fileOrder)
		c.cannotRead(path, err)
		return
	}
	defer file.Close()
	c.readStream(path, file)
}

func (c *checker) readStream(name string, input io.Reader) {
	c.fileOrder[name] = len(c.fileOrder)
	text, err := yamldoc.ReadText(input, MaxFileMiB)
	switch {
	case errors.Is(err, yamldoc.ErrTooLarge):
		c.add(Error, place{file: name}, advice{
			rule:        "too-large",
			problem:     "the input is " + err.Error(),
			consequence: notChecked,
			fix:         "Split it into smaller files.",
		})
	case err != nil:
		c.cannotRead(name, err)
	default:
		c.readDocuments(name, text)
	}
}

func (c *checker) cannotRead(name string, err error) {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	c.add(Error, place{file: name}, advice{
		rule:        "unreadable",
		problem:     err.Error(),
		consequence: notChecked,
		fix:         "Name a readable file or directory, or - for standard input.",
	})
}
