// Package fair divides what all triggers share between their namespaces, so that no tenant can use up
// another's part. A Quota refuses what is over its limits, and Turns makes it wait.
package fair

import (
	"fmt"
	"strconv"
	"sync"
)

// Limits bounds the use of one resource.
type Limits struct {
	InAll, PerNamespace int
	// Guaranteed is what a namespace may use even when the others have reached InAll between them.
	Guaranteed int
	// What names the resource after a number, as in "requests at once".
	What string
	// Unit is how much one of What is, such as 1<<20 bytes for "MiB of replies". Zero means one.
	Unit int
	// NamespaceFix and InAllFix say what to do about reaching each limit.
	NamespaceFix, InAllFix string
}

// LimitError reports something that was refused or delayed to protect other triggers.
type LimitError struct{ Text string }

func (e *LimitError) Error() string { return e.Text }

// check returns the limit that these amounts pass, if any.
func (l Limits) check(inNamespace, inAll int) error {
	switch {
	case inNamespace > l.PerNamespace:
		return l.reached("this namespace", l.PerNamespace, l.NamespaceFix)
	case !l.allow(inNamespace, inAll):
		return l.reached("inferscale", l.InAll, l.InAllFix)
	}
	return nil
}

func (l Limits) allow(inNamespace, inAll int) bool {
	return inNamespace <= l.PerNamespace && (inAll <= l.InAll || inNamespace <= l.Guaranteed)
}

func (l Limits) reached(who string, limit int, fix string) error {
	amount := strconv.Itoa(limit / max(l.Unit, 1))
	return &LimitError{fmt.Sprintf("%s has reached its limit of %s %s: %s", who, amount, l.What, fix)}
}

// Quota counts what each namespace holds of a resource.
type Quota struct {
	limits Limits

	// mu guards the fields below.
	mu          sync.Mutex
	inAll       int
	byNamespace map[string]int
}

// NewQuota returns a quota of which nothing is taken.
func NewQuota(limits Limits) *Quota {
	return &Quota{limits: limits, byNamespace: make(map[string]int)}
}

// Take grants all of the amount, or returns a *LimitError and grants none.
func (q *Quota) Take(namespace string, amount int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.limits.check(q.byNamespace[namespace]+amount, q.inAll+amount); err != nil {
		return err
	}
	q.byNamespace[namespace] += amount
	q.inAll += amount
	return nil
}

// Return gives back what Take granted.
func (q *Quota) Return(namespace string, amount int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inAll -= amount
	q.byNamespace[namespace] -= amount
	if q.byNamespace[namespace] == 0 {
		delete(q.byNamespace, namespace)
	}
}

// Account adds up what one task takes of a quota, to return it all at once. It is not safe for
// concurrent use.
type Account struct {
	quota     *Quota
	namespace string
	// free is what the task may still use without drawing on the quota.
	free, taken int
}

// Open returns an account whose first free units cost nothing, so that small tasks never fail.
func (q *Quota) Open(namespace string, free int) *Account {
	return &Account{quota: q, namespace: namespace, free: free}
}

// Take is Quota.Take for the account's namespace.
func (a *Account) Take(amount int) error {
	covered := min(amount, a.free)
	if amount > covered {
		if err := a.quota.Take(a.namespace, amount-covered); err != nil {
			return err
		}
	}
	a.free -= covered
	a.taken += amount - covered
	return nil
}

// Close returns all that was taken.
func (a *Account) Close() {
	if a.taken > 0 {
		a.quota.Return(a.namespace, a.taken)
		a.taken = 0
	}
}
