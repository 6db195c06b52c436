package prometheus

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// parametersByMode has the parameters that KEDA uses for each of its authModes. It uses none without a mode.
var parametersByMode = map[string][]string{
	"bearer": {"ca", "bearerToken", "token"},
	"basic":  {"ca", "username", "password"},
	"tls":    {"ca", "cert", "key"},
}

func translate(t *setup.Translation) error {
	query := t.Given["query"]
	if ratePattern.MatchString(operatorsOf(query)) {
		return fmt.Errorf("its query gives a rate, and %w", setup.ErrNotWork)
	}
	if err := setup.RefuseNotWork("query", operatorsOf(query)); err != nil {
		return err
	}
	t.Notes = append(t.Notes, setup.TakenForWork)
	t.Move("threshold", "queueTarget")
	t.CountsRunning = true // Nothing says what the query counts, so its threshold stays as it is.
	t.Take("metricName")   // KEDA no longer reads it.
	t.DropIfOff("unsafeSsl")
	ignoresNull, err := strconv.ParseBool(t.Take("ignoreNullValues"))
	if (ignoresNull || err != nil) && !fallsBackOnConstant(query) {
		t.Notes = append(t.Notes, "an empty result read as 0, and now holds the replicas as they are: "+
			"the exporter must publish 0 while there is no work")
	}
	t.Move("timeout", "prometheusTimeout")
	if _, err := strconv.Atoi(t.Keys["prometheusTimeout"]); err == nil {
		t.Keys["prometheusTimeout"] += "ms"
	}
	for mode := range strings.SplitSeq(t.Take("authModes", "authMode"), ",") {
		t.UsedParameters = append(t.UsedParameters, parametersByMode[strings.TrimSpace(mode)]...)
	}
	translateURL(t)
	if headers := t.Take("customHeaders"); headers != "" {
		// The tenant is shown to users, so no other header, which may hold a secret, can pass for one.
		header, tenant, _ := strings.Cut(headers, "=")
		if !strings.EqualFold(strings.TrimSpace(header), usualTenantHeader) || strings.Contains(tenant, ",") {
			return errors.New("customHeaders has more than the tenant in " + usualTenantHeader)
		}
		t.Keys["prometheusTenant"], t.Renamed["customHeaders"] = strings.TrimSpace(tenant), "prometheusTenant"
	}
	return t.Refuse("cortexOrgID")
}

// translateURL ends the server's address with the parameters that KEDA adds to each query.
func translateURL(t *setup.Translation) {
	t.Move("serverAddress", "prometheusURL")
	parameters := url.Values{}
	if namespace := t.Take("namespace"); namespace != "" {
		parameters.Add("namespace", namespace)
	}
	for pair := range strings.SplitSeq(t.Take("queryParameters"), ",") {
		if key, value, found := strings.Cut(pair, "="); found {
			parameters.Add(strings.TrimSpace(key), strings.TrimSpace(value))
		}
	}
	if len(parameters) > 0 {
		t.Keys["prometheusURL"] += "?" + parameters.Encode()
	}
}
