package celery

import "time"

// earlyAckProof looks for proof that workers acknowledge early: more tasks ran at one moment than the broker had
// unacknowledged. A heartbeat can be stale, so a worker's tasks count only once a later one has the same counts.
type earlyAckProof struct {
	// began is zero between trials.
	began   time.Time
	unacked int
}

// watchAcknowledgements sets acksEarly. It must come before the workers' counts are remembered.
func (t *tally) watchAcknowledgements(workers []worker, at moment) {
	isNew := t.proof.began.IsZero()
	if isNew {
		t.proof = earlyAckProof{began: at.now, unacked: at.unacked}
	}
	claimed, confirmed := 0, 0
	for i := range workers {
		w := &workers[i]
		past := t.pastOf(w)
		if hasRestarted := w.Accepted < past.accepted; hasRestarted {
			past.acksEarly, past.acceptedAtLoss = false, 0
		}
		brokerLostThem := w.Accepted-int64(w.Active) < past.acceptedAtLoss
		isSteady := w.Active > 0 && past.sameTasks(w) && !w.isOffline() && !w.isSilent(at.now)
		past.isInProof = (isNew || past.isInProof) && isSteady && !brokerLostThem
		if !past.isInProof {
			continue
		}
		claimed += int(w.Active)
		if w.heard.After(t.proof.began) {
			confirmed += int(w.Active)
		}
	}
	if confirmed > t.proof.unacked {
		for i := range workers {
			if past := t.pastOf(&workers[i]); past.isInProof && workers[i].heard.After(t.proof.began) {
				past.acksEarly = true
			}
		}
	}
	if claimed <= t.proof.unacked || confirmed == claimed {
		t.proof = earlyAckProof{}
	}
}
