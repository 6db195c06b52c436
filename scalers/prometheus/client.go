package prometheus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/inferscale/inferscale/internal/source/connect"
)

// maxReplyBytes is below connect's limit, since a reply is decoded whole and one series is all that counts.
const maxReplyBytes = 1 << 20

var (
	errNotPrometheus = errors.New("the reply is not from Prometheus's query API, or was cut short: " +
		"check prometheusURL's scheme, port and path")
	errTooLarge = fmt.Errorf("the reply is over the limit of %d MiB: aggregate the result into one series",
		maxReplyBytes>>20)

	parseErrorPosition = regexp.MustCompile(`\b(\d{1,5}):(\d{1,5}): parse error`)
	// tenantComplaint matches the "no org id" of Mimir and Cortex, and its like.
	tenantComplaint     = regexp.MustCompile(`(?i)org.?id|tenant`)
	credentialComplaint = regexp.MustCompile(`(?i)token|password|credential`)
)

// apiClient sends the requests of Prometheus's own API library through the kit's HTTP client.
type apiClient struct {
	base *url.URL
	http connect.Client
	// lastReply is kept for the fields that the library drops.
	lastReply []byte
}

// exchangeError is an apiClient's, and so is safe to show. The library's own errors quote the reply.
type exchangeError struct {
	error
	// transient means that the server is away or failing, and has not turned the request down.
	transient bool
}

func (e exchangeError) Unwrap() error { return e.error }

// URL ignores the arguments, which only endpoints that are never called here have.
func (c *apiClient) URL(endpoint string, _ map[string]string) *url.URL {
	return c.base.JoinPath(endpoint)
}

// Do returns a status beside its error too, since after some the library tries a POST again as a GET.
func (c *apiClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	if c.base.RawQuery != "" && request.URL.RawQuery != c.base.RawQuery {
		// In that GET the library replaces the URL's own parameters, which may choose a namespace or a tenant.
		request.URL.RawQuery = c.base.RawQuery + "&" + request.URL.RawQuery
	}
	reply, err := c.http.Do(request.WithContext(ctx))
	if errors.Is(err, connect.ErrTooLarge) || len(reply.Body) > maxReplyBytes {
		return nil, nil, exchangeError{error: errTooLarge}
	}
	if err != nil {
		return nil, nil, exchangeError{error: err, transient: true}
	}
	response := &http.Response{StatusCode: reply.Status}
	if reply.Status == http.StatusOK || isQueryError(reply) {
		c.lastReply = reply.Body
		return response, reply.Body, nil
	}
	status := c.http.StatusError(reply.Status)
	switch {
	case reply.Status == http.StatusNotFound:
		status.Fix = "check prometheusURL's path"
	case isAboutTenant(reply):
		status.Fix = "the server needs a tenant that it knows: " +
			"set prometheusTenant, and prometheusTenantHeader if the header is not " + usualTenantHeader
	}
	return response, nil, exchangeError{error: status, transient: reply.Status >= http.StatusInternalServerError}
}

// wasPartial reports the flag with which a VictoriaMetrics cluster says that some of its storage is away.
func (c *apiClient) wasPartial() bool {
	var reply struct {
		IsPartial bool `json:"isPartial"`
	}
	err := json.Unmarshal(c.lastReply, &reply)
	return err != nil || reply.IsPartial
}

func isAboutTenant(reply connect.Reply) bool {
	refusals := []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}
	isRefusal := slices.Contains(refusals, reply.Status)
	return isRefusal && tenantComplaint.Match(reply.Body) && !credentialComplaint.Match(reply.Body)
}

// isQueryError tells Prometheus's report of a bad query from a proxy's or a TLS port's refusal.
func isQueryError(reply connect.Reply) bool {
	hasItsStatus := reply.Status == http.StatusBadRequest || reply.Status == http.StatusUnprocessableEntity
	return hasItsStatus && json.Valid(reply.Body)
}

// explain puts an error of the library in words that quote nothing.
func explain(err error) error {
	if exchange, ok := errors.AsType[exchangeError](err); ok {
		return exchange
	}
	reported, ok := errors.AsType[*v1.Error](err)
	if !ok || reported.Type == v1.ErrBadResponse {
		return errNotPrometheus
	}
	if at := parseErrorPosition.FindStringSubmatch(reported.Msg); at != nil {
		return fmt.Errorf("not valid PromQL at line %s, column %s: run the query on the server to see why",
			at[1], at[2])
	}
	return errors.New("the server could not run the query: run it there to see why")
}
