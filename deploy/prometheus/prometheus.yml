# Scrapes one coordinator that was started with --http 127.0.0.1:29601.
# Write its page key beside this file, for Prometheus's user to read:
#   hangdog token --page-key hangdog-key    (add --token-file FILE if the coordinator has one)
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hangdog
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:29601"]
    authorization:
      credentials_file: hangdog-key
    # From another machine, after: hangdog token --certificate hangdog-ca.pem --token-file FILE
    # scheme: https
    # tls_config: {ca_file: hangdog-ca.pem, server_name: hangdog}
