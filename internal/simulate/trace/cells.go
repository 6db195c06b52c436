package trace

import "iter"

// blockCells keeps a block's offsets within 16 bits, at maxCellBytes each.
const blockCells = 512

// cells is a column's text, packed in blocks. A string for each cell would take several times the
// memory, and so would one slice while it grows.
type cells struct {
	blocks []*block
	count  int
	// open is the text of the last block, until that is full.
	open []byte
}

type block struct {
	text string
	// Cell i lies between offsets i and i+1.
	offsets [blockCells + 1]uint16
}

func (c *cells) add(text string) {
	i := c.count % blockCells
	if i == 0 {
		c.blocks = append(c.blocks, new(block))
	}
	last := c.blocks[len(c.blocks)-1]
	c.open = append(c.open, text...)
	last.offsets[i+1] = uint16(len(c.open)) //nolint:gosec // See blockCells.
	c.count++
	if i+1 == blockCells {
		last.text = string(c.open)
		c.open = c.open[:0]
	}
}

func (c *cells) at(row int) string {
	b, i := c.blocks[row/blockCells], row%blockCells
	if b.text == "" {
		return string(c.open[b.offsets[i]:b.offsets[i+1]])
	}
	return b.text[b.offsets[i]:b.offsets[i+1]]
}

func (c *cells) all() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for row := range c.count {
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
