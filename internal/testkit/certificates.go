package testkit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Certificate is a certificate and its key, valid for a day for both servers and clients. Making one
// panics only if the system has no randomness.
type Certificate struct {
	CertPEM, KeyPEM string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority returns a private certificate authority.
func NewAuthority() Certificate {
	return sign(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
}

// Issue has an authority sign a certificate for host names and IP addresses. The first is also its common name.
func (c Certificate) Issue(hosts ...string) Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: hosts[0]}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(&c, template)
}

// Pool returns a pool that trusts this authority alone.
func (c Certificate) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(c.certificate)
	return pool
}

// Pair returns the certificate as crypto/tls takes it.
func (c Certificate) Pair() tls.Certificate {
	return must(tls.X509KeyPair([]byte(c.CertPEM), []byte(c.KeyPEM)))
}

// sign makes a self-signed certificate if there is no issuer.
func sign(issuer *Certificate, template *x509.Certificate) Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if issuer == nil {
		issuer = &Certificate{certificate: template, key: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.certificate, &key.PublicKey, issuer.key))
	return Certificate{
		CertPEM:     string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM:      string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})),
		certificate: must(x509.ParseCertificate(der)), key: key,
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
