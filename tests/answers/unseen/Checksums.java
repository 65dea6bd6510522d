// SPDX-License-Identifier: GPL-2.0
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Arguments: the port of the license service, and the milliseconds that an idle thread stays. */
public class Checksums {
	static long checksum(int part) {
		long sum = part;

		for (int i = 0; i < 500_000; i++)
			sum = sum * 31 + i;
		return sum;
	}

	static void refreshLicense(int port) {
		try (var service = new Socket("127.0.0.1", port)) {
			do {
				service.getOutputStream().write('x');
			} while (service.getInputStream().read() >= 0);
		} catch (IOException e) {
			throw new UncheckedIOException(e);
		}
	}

	public static void main(String[] args) throws Exception {
		Thread license = new Thread(() -> refreshLicense(Integer.parseInt(args[0])));
		// As Executors.newCachedThreadPool(), whose threads stay for a minute.
		ExecutorService pool = new ThreadPoolExecutor(0, Integer.MAX_VALUE,
			Long.parseLong(args[1]), TimeUnit.MILLISECONDS, new SynchronousQueue<>());
		List<Future<Long>> sums = new ArrayList<>();

		license.setDaemon(true);
		license.start();
		for (int i = 0; i < 4; i++) {
			int part = i;

			sums.add(pool.submit(() -> checksum(part)));
		}
		for (Future<Long> sum : sums)
			System.out.println(sum.get());
	}
}
