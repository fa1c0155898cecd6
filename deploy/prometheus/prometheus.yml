# Scrapes one coordinator that was started with --http 127.0.0.1:29601.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hangdog
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:29601"]
    # For a coordinator that has a token:
    # authorization:
    #   credentials_file: /etc/hangdog/token
