package trace

import (
	"iter"
	"strings"
)

// cells is a column's text, end to end. A string for each cell would take over twice the memory.
type cells struct {
	text strings.Builder
	// ends has where each row's cell ends.
	ends []int32
}

func (c *cells) add(text string) {
	c.text.WriteString(text)
	c.ends = append(c.ends, int32(c.text.Len())) //nolint:gosec // maxKeptBytes limits the text.
}

func (c *cells) count() int { return len(c.ends) }

func (c *cells) at(row int) string {
	var start int32
	if row > 0 {
		start = c.ends[row-1]
	}
	return c.text.String()[start:c.ends[row]]
}

func (c *cells) all() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for row := range c.ends {
			if !yield(row, c.at(row)) {
				return
			}
		}
	}
}

// index returns the first row that matches, or -1.
func (c *cells) index(matches func(string) bool) int {
	for row, cell := range c.all() {
		if matches(cell) {
			return row
		}
	}
	return -1
}
