# A template for Traefik's file provider: the tests fill in the addresses, the
# certificate and the path.

http:
  routers:
    mcp:
      rule: PathPrefix(`@prefix@`)
      service: mcp
      tls: {}
  services:
    mcp:
      loadBalancer:
        servers:
          - url: http://@server@
        healthCheck:
          path: /
          port: @health@
          interval: 200ms

tls:
  stores:
    default:
      defaultCertificate:
        certFile: @pem@
        keyFile: @pem@
