package rabbitmq

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	plainPort, tlsPort  = 5672, 5671
	httpPort, httpsPort = 80, 443
	// maxNameBytes is the longest name of a queue or a virtual host that AMQP can carry.
	maxNameBytes = 255
)

// location is what one of the two URLs says. The zero value is a URL that was not given.
type location struct {
	// Scheme is empty where the URL is only host:port.
	Scheme             string
	Address            trigger.Address
	Username, Password trigger.Secret
	// Path is the broker's virtual host, or the prefix of the management API.
	Path string
}

// parseBrokerURL also takes the forms that Celery's workers have, such as pyamqp://host// for the virtual
// host /. It ignores the options that tune a client, some of which name files.
func parseBrokerURL(text string) (location, error) {
	const example = "amqp://host:5672/vhost"
	if strings.Count(text, "://") > 1 && strings.Contains(text, ";") {
		return location{}, errors.New("names several brokers: give one address for the cluster, such as its Service")
	}
	parsed, path, err := parseLocation(text, example)
	if err != nil {
		return location{}, err
	}
	switch parsed.Scheme {
	case "", "amqp", "pyamqp":
		parsed.Scheme, parsed.Address.Port = "amqp", cmp.Or(parsed.Address.Port, plainPort)
	case "amqps":
		parsed.Address.Port = cmp.Or(parsed.Address.Port, tlsPort)
	case "http", "https":
		return location{}, errors.New("is an HTTP address: move it to rabbitmqManagementURL, and write " + example)
	default:
		return location{}, errors.New("has an unknown scheme: write " + example + ", or amqps:// for TLS")
	}
	parsed.Path, err = parseVhost(cmp.Or(strings.TrimPrefix(path.Path, "/"), "/"))
	return parsed, cmp.Or(err, trigger.RefuseOptions(path.Query(), "write "+example, "vhost", "virtual_host", "virtualHost"))
}

func parseVhost(text string) (string, error) {
	if len(text) > maxNameBytes {
		return "", errors.New("has a virtual host of over 255 bytes: correct its name")
	}
	return text, nil
}

func parseManagementURL(text string) (location, error) {
	const example = "http://host:15672"
	parsed, path, err := parseLocation(text, example)
	if err != nil {
		return location{}, err
	}
	switch parsed.Scheme {
	case "", "http":
		parsed.Address.Port = cmp.Or(parsed.Address.Port, httpPort)
	case "https":
		parsed.Address.Port = cmp.Or(parsed.Address.Port, httpsPort)
	default:
		return location{}, errors.New("is not an HTTP address: write " + example + ", or https:// for TLS")
	}
	parsed.Path = strings.TrimSuffix(strings.TrimRight(path.EscapedPath(), "/"), "/api")
	// The address of one of the management UI's pages has its virtual host after the #.
	hasPage := strings.Trim(path.Fragment, "/") != ""
	if hasPage || path.RawQuery != "" || strings.HasSuffix(path.Path, "//") || strings.Contains(parsed.Path, "/api/") {
		return location{}, errors.New("goes on after the API's address: write " + example +
			", and give any virtual host in rabbitmqURL")
	}
	return parsed, nil
}

// parseLocation leaves the path to its caller. It drops the errors of net/url, which quote the password.
func parseLocation(text, example string) (location, *url.URL, error) {
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "//" + text
	}
	whole, err := url.Parse(text)
	if strings.Contains(text, "@") && (err != nil || whole.User == nil) {
		return location{}, nil, errors.New("cannot tell where the password ends: " +
			"percent-encode it (/ is %2F, # is %23, % is %25), or move it to rabbitmqPasswordFromEnv")
	}
	var address trigger.Address
	if err == nil {
		address, err = trigger.ParseAddress(whole.Host)
	}
	// A bare word is more likely a secret under the wrong key than a host, and hosts are shown.
	if err != nil || !hasScheme && address.Port == 0 {
		return location{}, nil, errors.New("has no valid host and port: write " + example)
	}
	password, _ := whole.User.Password()
	return location{
		Scheme: whole.Scheme, Address: address,
		Username: trigger.Secret(whole.User.Username()), Password: trigger.Secret(password),
	}, whole, nil
}
