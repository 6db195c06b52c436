package trace

import (
	"strconv"
	"strings"
	"testing"
)

func TestARowOverManyLinesIsLimited(t *testing.T) {
	const start = "arrival,duration,prompt\n0,1,a\n"
	lines := strings.Repeat(strings.Repeat("a", 1023)+"\n", 1024)
	if found, err := Read(strings.NewReader(start+strings.Repeat(`1,1,"`+lines+"\"\n", 3)), Options{}); err != nil || len(found.Requests) != 4 {
		t.Errorf("long prompts gave %d requests and %v", len(found.Requests), err)
	}
	for _, rest := range []string{`1,1,"` + strings.Repeat(lines, 3), strings.Repeat("\n", 3<<20)} {
		if _, err := Read(strings.NewReader(start+rest), Options{}); err == nil || !strings.Contains(err.Error(), "line 3: no row ends within") {
			t.Errorf("%.8q: got %v", rest, err)
		}
	}
}

func TestKeptTextIsLimited(t *testing.T) {
	full := sheet{columns: [roleCount]*column{{}}, keptBytes: maxKeptBytes}
	if err := full.add(7, func(*column) string { return "1" }); err == nil || !strings.Contains(err.Error(), "line 7: the columns that are read are over") {
		t.Errorf("got %v", err)
	}
}

func TestCellsArePackedWithoutLoss(t *testing.T) {
	const shortCells = 512
	want := make([]string, 3*shortCells)
	for row := range want {
		if want[row] = strconv.Itoa(row); row >= shortCells {
			want[row] += strings.Repeat("0", maxCellBytes-len(want[row]))
		}
	}
	var packed cells
	allocations := testing.AllocsPerRun(1, func() {
		packed = cells{}
		for _, text := range want {
			packed.add(text)
		}
	})
	if allocations > float64(len(want)/10) {
		t.Errorf("%v allocations for %d cells", allocations, len(want))
	}
	for row, text := range want {
		if got := packed.at(row); got != text {
			t.Fatalf("row %d is %q, want %q", row, got, text)
		}
	}
}
