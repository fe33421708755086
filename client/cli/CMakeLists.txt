pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
find_package(Threads REQUIRED)

add_executable(cli
  answer.c backup.c doctor_host.c doctor_pool.c fleet.c grid.c health_rules.c health_survey.c
  human.c main.c options.c output.c setup.c cmd_backups.c cmd_check.c cmd_clients.c cmd_doctor.c
  cmd_key.c cmd_log.c cmd_ls.c cmd_query.c cmd_status.c cmd_top.c top_actions.c top_frame.c
  top_screen.c top_watch.c cmd_exporter.c metrics.c)
target_link_libraries(cli PRIVATE burpmq common PkgConfig::microhttpd Threads::Threads)
set_target_properties(cli PROPERTIES OUTPUT_NAME burpmq)
install(TARGETS cli COMPONENT programs)
