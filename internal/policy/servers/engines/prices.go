package engines

import "math"

// Tokens is an amount of a model server's work, or a rate of it.
type Tokens struct{ Prompt, Output float64 }

func (t Tokens) plus(more Tokens) Tokens {
	return Tokens{t.Prompt + more.Prompt, t.Output + more.Output}
}

func (t Tokens) times(factor float64) Tokens {
	return Tokens{t.Prompt * factor, t.Output * factor}
}

// Prices say where an engine's time goes, in seconds. Each step takes Step, plus the price of its tokens.
type Prices struct{ Step, Prompt, Output float64 }

// Of returns the seconds that tokens take. For a rate of tokens, that is how many replicas they keep busy.
func (p Prices) Of(tokens Tokens) float64 { return p.Prompt*tokens.Prompt + p.Output*tokens.Output }

// priceFit learns Prices. All of a pod's time goes to steps and tokens, so for rates a second
//
//	1 = Step x steps + Prompt x prompt tokens + Output x output tokens
//
// which it fits by least squares. The zero value knows nothing, and a copy is independent.
type priceFit struct {
	// rows is their weight, sums has each rate's sum over them, and products those of each pair of rates.
	rows     float64
	sums     [3]float64
	products [3][3]float64
	// lately is each rate's mean over the last few rounds.
	lately [3]mean
}

// add takes a pod's mean time between tokens over a while, and the tokens that it got through a second.
func (f *priceFit) add(stepSeconds float64, rate Tokens) {
	row := [3]float64{1 / stepSeconds, rate.Prompt, rate.Output}
	f.rows++
	for i := range row {
		f.sums[i] += row[i]
		f.lately[i].add(row[i], 1)
		for j := range row {
			f.products[i][j] += row[i] * row[j]
		}
	}
}

// followDrift notices that tokens have become dearer or cheaper, as when fewer prompts hit a prefix cache that
// the counters do not show. It restates the old rows at the new cost, since a fit through both old and new would
// blame the steps.
func (f *priceFit) followDrift() {
	prices := f.prices()
	byTokens := prices.Of(Tokens{f.lately[1].value(), f.lately[2].value()})
	bySteps := 1 - prices.Step*f.lately[0].value()
	unexplained := bySteps - byTokens
	drift := unexplained - clamp(unexplained, -driftFrom, driftFrom)
	if drift == 0 || byTokens == 0 {
		return
	}
	cheaper := 1 / clamp(1+drift/byTokens, 1/steepestDrift, steepestDrift)
	scale := [3]float64{1, cheaper, cheaper}
	for i := range f.sums {
		f.sums[i] *= scale[i]
		for j := range f.sums {
			f.products[i][j] *= scale[i] * scale[j]
		}
	}
}

func (f *priceFit) fade(passed elapsedWindows) {
	kept := passed.keeps(priceWindows)
	f.rows *= kept
	for i := range f.sums {
		f.lately[i].fade(passed.keeps(driftWindows))
		f.sums[i] *= kept
		for j := range f.sums {
			f.products[i][j] *= kept
		}
	}
}

// prices are never negative. While the rows are few or all alike, they lean to a guess at how the time
// is shared.
func (f *priceFit) prices() Prices {
	// Each unknown is a share of the mean row's time, so that all three have one scale.
	var scale, share [3]float64
	for i, sum := range f.sums {
		if sum > 0 {
			scale[i], share[i] = f.rows/sum, guessedShares[i]
		}
	}
	var matrix [3][3]float64
	var target [3]float64
	for i := range matrix {
		for j := range matrix {
			matrix[i][j] = f.products[i][j] * scale[i] * scale[j]
		}
		matrix[i][i] += guessWeight
		target[i] = f.sums[i]*scale[i] + guessWeight*share[i]
	}
	share = solveWithoutNegatives(matrix, target)
	return Prices{Step: share[0] * scale[0], Prompt: share[1] * scale[1], Output: share[2] * scale[2]}
}

// solveWithoutNegatives solves normal equations with each subset of the unknowns held at zero, and returns
// the best solution that has none below zero.
func solveWithoutNegatives(matrix [3][3]float64, target [3]float64) (best [3]float64) {
	mostExplained := math.Inf(-1)
	for _, isFree := range [][3]bool{{true, true, true}, {true, true}, {true, false, true}, {true}} {
		solution, explained := solve(matrix, target, isFree), 0.0
		for i := range solution {
			explained += solution[i] * target[i]
		}
		if min(solution[0], solution[1], solution[2]) >= 0 && explained > mostExplained {
			best, mostExplained = solution, explained
		}
	}
	return best
}

// solve is Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
func solve(matrix [3][3]float64, target [3]float64, isFree [3]bool) (solution [3]float64) {
	for pivot := range matrix {
		for row := range matrix {
			if !isFree[pivot] || row == pivot {
				continue
			}
			factor := matrix[row][pivot] / matrix[pivot][pivot]
			target[row] -= factor * target[pivot]
			for column := range matrix {
				matrix[row][column] -= factor * matrix[pivot][column]
			}
		}
	}
	for i := range solution {
		if isFree[i] {
			solution[i] = target[i] / matrix[i][i]
		}
	}
	return solution
}
