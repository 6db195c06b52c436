package servers

// prices say how many steps of the engine a token displaces. An empty pod makes the most steps a second, and
//
//	steps = an empty pod's steps - prompt price x prompt tokens - output price x output tokens
//
// for rates a second. A slower GPU is slower at all three, so the prices hold for every pod of a mixed fleet.
type prices struct {
	prompt, output float64
	// isOneStep means that requests end with their first token, as in a prefill or embedding pool. The time to that
	// token then stands for a step.
	isOneStep bool
}

func (p prices) of(t tokens) float64 { return p.prompt*t.prompt + p.output*t.output }

// steps is how many a pod made in a second, while it had a request.
func (p prices) steps(w *work) float64 {
	if p.isOneStep {
		return ratio(w.started, w.firstTokenSeconds)
	}
	return ratio(w.gaps, w.gapSeconds)
}

// emptySteps is how many it would have made with no tokens to compute.
func (p prices) emptySteps(w *work) float64 { return p.steps(w) + p.of(w.rate()) }

// busy is the share of its time that went to tokens. They cannot take longer than their requests did.
func (p prices) busy(w *work) float64 {
	return min(ratio(p.of(w.rate()), p.emptySteps(w)), w.atOnce()/(1+w.atOnce()))
}

// priceFit finds the prices by least squares, from how each pod's rounds differ from that pod's usual one.
type priceFit struct {
	prices
	// These add up products of the differences in prompt tokens, output tokens and steps.
	promptPrompt, promptOutput, outputOutput, promptSteps, outputSteps float64
}

func (f *priceFit) add(round, usual *work) {
	if f.steps(round) == 0 || f.steps(usual) == 0 {
		return
	}
	prompt, output := round.rate().prompt-usual.rate().prompt, round.rate().output-usual.rate().output
	lostSteps := f.steps(usual) - f.steps(round)
	f.promptPrompt += prompt * prompt
	f.promptOutput += prompt * output
	f.outputOutput += output * output
	f.promptSteps += prompt * lostSteps
	f.outputSteps += output * lostSteps
}

func (f *priceFit) fade(kept float64) {
	f.promptPrompt *= kept
	f.promptOutput *= kept
	f.outputOutput *= kept
	f.promptSteps *= kept
	f.outputSteps *= kept
}

// solve leans to a guess while the rounds are few or all alike. usual is the work of the pods lately.
func (f *priceFit) solve(usual *work) {
	if isOneStep := usual.gaps < usual.completed; isOneStep != f.isOneStep {
		*f = priceFit{prices: prices{isOneStep: isOneStep}}
	}
	rate := tokens{max(usual.prompt, usual.started), max(usual.output, usual.started)}.times(1 / usual.seconds)
	batch := min(max(usual.meanRequest().output, 1), guessedBatch)
	// The guess gives half of the displaced steps to each kind of token.
	half := f.steps(usual) * usual.atOnce() / batch / 2
	if half*rate.prompt*rate.output == 0 {
		return
	}
	promptPrompt := f.promptPrompt + guessWeight*rate.prompt*rate.prompt
	outputOutput := f.outputOutput + guessWeight*rate.output*rate.output
	promptSteps := f.promptSteps + guessWeight*rate.prompt*half
	outputSteps := f.outputSteps + guessWeight*rate.output*half

	// No token is free, or a change in their mix would go unseen.
	least := guessWeight * half
	prompt := ratio(promptSteps*outputOutput-outputSteps*f.promptOutput, promptPrompt*outputOutput-f.promptOutput*f.promptOutput)
	f.output = max((outputSteps-max(prompt, 0)*f.promptOutput)/outputOutput, least/rate.output)
	f.prompt = max((promptSteps-f.output*f.promptOutput)/promptPrompt, least/rate.prompt)
}
